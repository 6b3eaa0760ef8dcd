"""A spec is a named, immutable setting, such as a prior, a likelihood, a sampler or a column.

A spec is hashable, so it can be the key of compiled code. It has a text form for the command line
(`student_t:df=4,scale=0.5`) and a JSON form for model files.
"""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from itertools import accumulate, pairwise
from types import ModuleType
from typing import Any, Generic, TypeVar

import numpy as np

from dubito.common import checks


def hidden(default: Any = dataclasses.MISSING, **more: Any) -> Any:
    """Declare a field that model files store, but that the repr and the text form leave out."""
    return dataclasses.field(default=default, repr=False, **more)


def saved(default: Any) -> Any:
    """Declare a hidden, keyword-only field for a constant of the model.

    Each model file stores its value, so the default can change without changing what old models
    predict.
    """
    return hidden(default, kw_only=True)


@dataclasses.dataclass(frozen=True)
class Spec:
    """This is the base class of settings that have a text form and a JSON form."""

    @classmethod
    def label(cls) -> str:
        """Return the name used in text and in files, which is the class name in snake case."""
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower()

    def arguments(self) -> dict[str, Any]:
        """Return the value of every field, hidden or not, by its name."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def text(self) -> str:
        """Return the text form, which leaves out arguments that are at their defaults."""
        changed = {
            field.name: _text(value)
            for field in dataclasses.fields(self)
            if field.repr and (value := getattr(self, field.name)) != field.default
        }
        listed = ",".join(f"{name}={value}" for name, value in changed.items())
        return f"{self.label()}({listed})" if listed else self.label()


def _text(value: Any) -> str:
    if isinstance(value, Spec):
        return value.text()
    if isinstance(value, tuple) and all(isinstance(item, float | Spec) for item in value):
        return "/".join(map(_text, value))
    return repr(value).removesuffix(".0") if type(value) is float else str(value)[:60]


def to_json(value: Any) -> Any:
    """Turn specs, tuples and NumPy numbers into what JSON can hold."""
    if isinstance(value, Spec):
        return {"name": value.label(), "arguments": to_json(value.arguments())}
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def tupled(value: Any) -> Any:
    """Return nested lists as nested tuples, which are hashable."""
    return tuple(map(tupled, value)) if isinstance(value, list | tuple) else value


Kind = TypeVar("Kind", bound=Spec)


def exported(module: ModuleType, kind: Any) -> list[Any]:
    """Return the subclasses of `kind` that a module lists in its `__all__`."""
    return [cls for name in module.__all__ if issubclass(cls := getattr(module, name), kind)]


class Registry(Generic[Kind]):
    """A registry looks up the specs of one kind, such as the likelihoods, by name.

    `parts` is the registry of the specs that may appear as arguments, such as a prior on a scale.
    An argument called `family` is a spec of this registry's kind. `besides` describes, for error
    messages, what else a user may give in place of a name. The classes `in_files` occur in model
    files, but users cannot name them in text.
    """

    def __init__(
        self,
        kind: str,
        classes: Iterable[type[Kind]] | dict[str, type[Kind]],
        parts: "Registry[Any] | None" = None,
        besides: str = "",
        in_files: Iterable[type[Kind]] = (),
    ) -> None:
        self.kind, self.besides = kind, besides
        self.classes = classes if isinstance(classes, dict) else {c.label(): c for c in classes}
        self.parts, self.in_files = parts, {cls.label(): cls for cls in in_files}

    def resolve(self, value: object) -> Kind:
        """Return a spec of this kind, given either such a spec or its text form."""
        if isinstance(value, str):
            return self._parse(value)
        for cls in (self.classes | self.in_files).values():
            if isinstance(value, cls) and isinstance(family := getattr(value, "family", ()), tuple):
                return value
            if isinstance(value, cls):
                return dataclasses.replace(value, family=self.resolve(family))  # type: ignore[call-arg]
        raise ValueError(
            f"{value!r} is not a {self.kind}. Give an object of that kind or one of the names "
            f"{checks.listing(self.classes, most=30)}."
        )

    def from_json(self, record: Mapping[str, Any]) -> Kind:
        """Rebuild a spec from the record that `to_json` made of it."""

        def read(key: str, item: Any) -> Any:
            if isinstance(item, list):
                return tuple(read(key, part) for part in item)
            kind = self if key == "family" else self.parts or self
            return kind.from_json(item) if isinstance(item, dict) else item

        arguments = {key: read(key, item) for key, item in record["arguments"].items()}
        return (self.classes | self.in_files)[record["name"]](**arguments)

    def _registry_for(self, key: str) -> "Registry[Any] | None":
        """Return the registry in which the argument `key` is looked up, if it holds a spec."""
        return self if key == "family" else self.parts if key.startswith("scale") else None

    def _parse(self, text: str) -> Kind:
        """Parse `name`, `name:a=1,b=2` or `name(a=1,b=2)`. Only the last form can be nested."""
        match = re.fullmatch(r"([^:(]*)(?::(.*)|\((.*)\))?", text.replace(" ", ""))
        name = (match[1] if match else text).lower().replace("-", "_")
        checks.one_of(self.kind, name, self.classes, self.besides)
        assert match is not None
        cls = self.classes[name]
        known = [field.name for field in dataclasses.fields(cls) if field.repr]
        arguments = {}
        for item in filter(None, _split(match[2] or match[3] or "")):
            key, equals, value = item.partition("=")
            if not equals or key not in known:
                raise ValueError(
                    f"The {self.kind} {name!r} does not understand {item!r}. It takes "
                    + (f"{checks.listing(known)}, each as name=value." if known else "nothing.")
                )
            arguments[key] = self._parse_value(key, value)
        try:
            return cls(**arguments)
        except TypeError as error:
            raise ValueError(f"The {self.kind} {name!r} is incomplete: {error}.") from None

    def _parse_value(self, key: str, text: str) -> Any:
        words = {"true": True, "false": False, "none": None}
        if text.lower() in words:
            return words[text.lower()]
        for number in (int, float):
            try:
                return number(text)
            except ValueError:
                continue
        return registry.resolve(text) if (registry := self._registry_for(key)) else text


def _split(text: str) -> list[str]:
    """Split the text at the commas that are outside all parentheses."""
    depths = accumulate((letter == "(") - (letter == ")") for letter in text)
    commas = [at for at, depth in enumerate(depths) if text[at] == "," and not depth]
    return [text[start + 1 : end] for start, end in pairwise([-1, *commas, len(text)])]
