"""Turn a table and the command's options into an estimator, its inputs and its targets."""

from typing import Any

import numpy as np
import pandas as pd

from dubito.cli.options import Problem, Settings
from dubito.cli.reading import Table, role_kind
from dubito.cli.running import say
from dubito.common import checks, notes
from dubito.data.roles import FOR_CLASSES, ROLES, STAY_INPUTS, split_value
from dubito.estimators.classifier import BNNClassifier
from dubito.estimators.regressor import BNNRegressor
from dubito.io.cells.labels import NEW_LABEL, NO_LABEL, match_labels, to_labels
from dubito.io.cells.parser import name_rows, tidy
from dubito.model.likelihoods.classes import ForClasses
from dubito.model.registries import LIKELIHOODS

_FEW_VALUES = 10


def prepare_fit(
    table: Table, problem: Problem, settings: Settings
) -> tuple[BNNRegressor | BNNClassifier, pd.DataFrame, Any]:
    """Return the estimator, the inputs, and the target as a Series or the targets as a frame."""
    targets = list(dict.fromkeys(table.find(problem.target)))
    dropped = set(table.find(problem.drop or [])) - set(targets)
    roles, kinds = _roles(table, problem, {*dropped, *targets})
    if problem.order:
        kinds |= dict.fromkeys(targets, "category")
    elif problem.task == "classification":
        kinds |= {name: "category" for name in targets if table.has_limits(name)}
    frame = table.guessed(dropped, kinds)
    inputs, y = frame.drop(columns=targets), frame[targets[0] if len(targets) == 1 else targets]
    classify, reason = _task(y, problem, settings)
    if classify and y.ndim > 1:
        raise ValueError("Classification takes one --target. Fit a model for each.")
    if problem.order:
        y = _ordered(y, problem.order.split(","))
    say(f"Task: {'classification' if classify else 'regression'}, {reason}.")
    kinds = {name: kind for name, kind in table.kinds.items() if name in inputs}
    estimator = (BNNClassifier if classify else BNNRegressor)(**settings.arguments())
    if problem.range:
        if classify:
            raise ValueError("--range is for a numeric target. Leave it out, or change --task.")
        estimator.set_params(target_range=_ranges(problem.range, table))
    if problem.positive is not None:
        if not classify:
            raise ValueError("--positive names a class. Leave it out, or change --task.")
        estimator.set_params(positive=problem.positive)
    up, down = (table.find(names or []) for names in (problem.increasing, problem.decreasing))
    if wrong := [
        name for name in (*up, *down) if name not in inputs or name in set(up) & set(down)
    ]:
        raise ValueError(
            f"--increasing and --decreasing each take different inputs, and {wrong[0]!r} is a "
            "target, dropped, or given to both."
        )
    estimator.set_params(monotonic_cst=dict.fromkeys(up, 1) | dict.fromkeys(down, -1) or None)
    if problem.order and settings.likelihood == "auto":
        estimator.set_params(likelihood="ordinal")
    return estimator.set_params(column_kinds=kinds or None, roles=roles or None), inputs, y


def _roles(
    table: Table, problem: Problem, excluded: set[str]
) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the estimator's `roles` argument, and the kind to read each role's column as."""
    roles: dict[str, Any] = {}
    kinds: dict[str, str] = {}
    for role in ROLES:
        given, option = [], _treatment(problem) if role == "treatment" else getattr(problem, role)
        texts = table.listed(option) if role in STAY_INPUTS else option
        if role == "location" and texts and not len(texts) == len(set(texts)) == 2:
            raise ValueError(
                "--location takes two different columns, such as latitude,longitude, or none; "
                f"not {','.join(option)!r}."
            )
        for text in texts or []:
            name, value = split_value(table.raw.cells.columns, text, role)
            if name in excluded and role not in ("group", "time"):
                raise ValueError(f"--{role} names {name!r}, which is a target or dropped as well.")
            if name not in excluded:
                given.append(name if value is None else f"{name}={value}")
                kinds |= {name: role_kind(role)} if role not in ("event", "time") else {}
        if role in STAY_INPUTS and option and not texts:
            roles[role] = None
        elif given and (role != "time" or given == texts):
            roles[role] = given if given[1:] else given[0]
    return roles, kinds


def _treatment(problem: Problem) -> Any:
    """Return the treatment as a list like the other roles' options, with any control after =."""
    if problem.control is None:
        return [problem.treatment] if problem.treatment else None
    if not problem.treatment:
        raise ValueError("--control names a level of the treatment. Add --treatment COL.")
    return [f"{problem.treatment}={problem.control}"]


def _ordered(y: pd.Series, levels: list[str]) -> pd.Series:
    """Return the target as an ordered categorical with these levels."""
    levels = list(map(tidy, levels))
    if len(set(levels) - {""}) < max(2, len(levels)):
        raise ValueError("--order takes two or more different classes, such as none,mild,severe.")
    rows, labels = pd.factorize(to_labels(y))
    codes = np.array([*match_labels(labels, levels), NO_LABEL])[rows]
    if (unknown := codes == NEW_LABEL).any():
        raise ValueError(
            f"The target {y.name!r} is {name_rows(unknown, None, y.to_numpy(object))}, which "
            "--order does not list. Add that class, or correct those rows."
        )
    return pd.Series(pd.Categorical.from_codes(codes, levels, ordered=True), name=y.name)


def _ranges(texts: list[str], table: Table) -> Any:
    """Return the estimator's `target_range` from the values of --range.

    Each is LOW,HIGH or none. With several targets, each starts with COL=.
    """
    ranges: dict[str, Any] = {}
    for text in texts:
        name, _, ends = text.rpartition("=")
        try:
            given = [
                float(end) if end.strip() else None for end in ends.split(",") if ends != "none"
            ]
        except ValueError:
            given = [None]
        if len(given) not in (0, 2) or (len(texts) > 1 and not name):
            raise ValueError(
                f"--range takes LOW,HIGH such as 0,100 or 0, (no top), or none; not {text!r}. "
                "For several targets, repeat it as COL=LOW,HIGH."
            )
        ranges[table.find([name])[0] if name else ""] = tuple(given) or None
    return ranges.get("", ranges)


def _task(y: Any, problem: Problem, settings: Settings) -> tuple[bool, str]:
    """Return whether the task is classification, and the reason in words."""
    if problem.order:
        if problem.task == "regression":
            raise ValueError("--order is for classes. Leave it out, or change --task.")
        return True, "since the classes have an order"
    if problem.task is not None:
        checks.one_of("task", problem.task, ["regression", "classification"])
        return problem.task == "classification", "as asked"
    if settings.likelihood != "auto":
        classify = isinstance(LIKELIHOODS.resolve(settings.likelihood), ForClasses)
        return classify, "as the likelihood implies"
    if problem.range:
        return False, "since the target has a range"
    if given := [role for role in ROLES if role not in FOR_CLASSES and getattr(problem, role)]:
        return False, f"since --{given[0]} is given"
    if y.ndim > 1:
        return False, "since there are several targets"
    if pd.api.types.is_datetime64_any_dtype(y):
        raise ValueError(f"The target {y.name!r} holds dates. Turn them into a number of days.")
    if y.dtype == object:  # the reader leaves text only there
        return False, "since the target is a number, with some values censored"
    values = y.dropna().unique()
    if len(values) == 2:
        return True, "since the target has two values"
    if not pd.api.types.is_numeric_dtype(y) or pd.api.types.is_bool_dtype(y):
        return True, f"since the target is text with {checks.counted(len(values), 'value')}"
    if 2 < len(values) <= min(_FEW_VALUES, len(y) / 2) and not np.any(np.asarray(values) % 1):
        notes.note(
            f"The target {y.name!r} takes only {len(values)} whole numbers, and is treated as a "
            "quantity. If they are labels, add --task classification."
        )
    return False, "since the target is a number"
