"""The public interface as plain data: names, signatures, commands and flags.

`python tests/interface.py > tests/promises/released.json` records that of a release.
"""

import inspect
import json
import warnings

import numpy as np
import typer

import dubito
from dubito.cli.app import app

# Objects that the package returns, with those of their members that the manual describes.
MEMBERS = {
    "diagnostics": "ok warnings instability stuck_chains draws rejected divergences rhat ess "
    "log_likelihood_rhat log_likelihood_ess networks width",
    "width mixing": "rhat ess mixed acceptance passages at_limit",
    "prior": "assumption",
    "scale prior": "assumption",
    "assumption": "holds reason log_delta",
    "architecture": "size",
    "size": "inputs depth width resolution nonzero bound parameters",
    "condition": "name holds value limit statement",
    "explicit network": "weights biases negative_slope depth width largest_parameter",
}


def signature(value):
    """Each parameter's name, kind and default; None for what cannot be called."""
    if not callable(value):
        return None
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(value).parameters.values()
    ]


def examples():
    x = np.linspace(-1, 1, 12)[:, None]
    saved = {name: dubito.load(f"{FILES}/v1-{name}.dubito") for name in ("adaptive", "classifier")}
    return {
        "diagnostics": saved["adaptive"].diagnostics_,
        "width mixing": saved["adaptive"].diagnostics_.width,
        "prior": dubito.priors.Gaussian(),
        "scale prior": dubito.priors.InverseGamma(),
        "assumption": dubito.priors.Gaussian().assumption(),
        "architecture": dubito.architectures.Holder(2),
        "size": dubito.architectures.Besov(2).size(100, 1),
        "condition": dubito.theory.check_shrinkage("laplace", 99, 1, dubito.architectures.Besov(2))[
            0
        ],
        "explicit network": dubito.theory.approximate(lambda x: x[0], 1, 1, 2),
        "distribution": dubito.BNNRegressor(()).prior_predictive(x, draws=2),
        "class distribution": dubito.BNNClassifier(()).prior_predictive(x, x[:, 0] > 0, draws=2),
    }


def public(owner):
    """The members that this package, and not scikit-learn, gives an object."""
    classes = [cls for cls in type(owner).__mro__ if cls.__module__.startswith("dubito")]
    names = {name for cls in classes for name in vars(cls)}
    return sorted(n for n in names if not n.startswith(("_", "set_")))


def names():
    found = {"dubito.__version__": None}
    for name in dubito.__all__:
        value = getattr(dubito, name)
        found[f"dubito.{name}"] = signature(value)
        for inner in getattr(value, "__all__", ()):
            found[f"dubito.{name}.{inner}"] = signature(getattr(value, inner))
    with warnings.catch_warnings(action="ignore"):
        owners = examples() | {
            "regressor": dubito.BNNRegressor(),
            "classifier": dubito.BNNClassifier(),
        }
    for title, owner in owners.items():
        members = MEMBERS[title].split() if title in MEMBERS else public(owner)
        for member in filter(lambda member, owner=owner: hasattr(owner, member), members):
            found[f"{title}: {member}"] = signature(getattr(owner, member))
    return found


def commands():
    """For each command, its arguments by position and its options by flag."""
    program = typer.main.get_command(app)
    found = {}
    for name, command in {"": program, **program.commands}.items():
        found[name], position = {}, 0
        for each in command.params:
            is_option = each.param_type_name == "option"
            position += not is_option
            default = each.default
            for flag in each.opts if is_option else [f"argument {position}"]:
                found[name][flag] = {
                    "required": each.required,
                    "switch": getattr(each, "is_flag", False),
                    "repeats": each.multiple or each.nargs < 0,
                    "default": None if default is None else str(default),
                }
    return found


FILES = __file__.replace("interface.py", "promises/files")

if __name__ == "__main__":
    sections = {"names": names(), "commands": commands()}
    lines = {
        title: ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in section.items())
        for title, section in sections.items()
    }
    print(
        "{\n" + ",\n".join(f' "{title}": {{\n{text}\n }}' for title, text in lines.items()) + "\n}"
    )
