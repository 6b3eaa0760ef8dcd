"""The command that gives a treatment's average effect."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from dubito.cli.options import AsJson, By, Level, ModelFile, Reading
from dubito.cli.running import print_json, print_table
from dubito.common import notes

if TYPE_CHECKING:
    import pandas as pd


def effect(
    model: ModelFile,
    data: Annotated[
        Path | None,
        Argument(metavar="[DATA]", help="The rows to average over; by default the training rows."),
    ] = None,
    by: By = None,
    on: Annotated[str, Option(help="all, or treated for the rows that had the level.")] = "all",
    level: Level = 0.9,
    json: AsJson = False,
    *,
    reading: Reading,
) -> None:
    """Show the average effect of a model's treatment.

    It is causal only if every common cause of the treatment and the outcome is an input.
    """
    from dubito.cli.reading import Table, names_in
    from dubito.explain.effects import effect
    from dubito.persistence.model_file import load

    fitted = load(model).fitted
    if data is None:
        effects = effect(fitted, None, by or None, on, level)
    else:
        table = Table(data, reading, names_in(fitted))
        labels = table.labels(by)
        weights = [role.name for role in fitted.schema.roles if role.role == "weight"]
        effects = effect(fitted, table.inputs_for(fitted, also=weights), labels, on, level)
    if not json:
        rows = f"{'all' if on == 'all' else 'the treated'} {'rows' if data else 'training rows'}"
        print_effects(effects, rows, level)
        return
    records = [
        ({"segment": dict(zip(effects.index.names, key[:-1], strict=False))} if by else {})
        | {"level": key[-1], **record}
        for key, record in zip(_keys(effects, None), effects.to_dict("records"), strict=True)
    ]
    treatment = effects.index.names[-1]
    print_json({"treatment": treatment, **effects.attrs, "on": on, "effects": records})


def _keys(effects: "pd.DataFrame", missing: str | None) -> list[list[str | None]]:
    """Return each line's segment and level, with `missing` for a segment that has no label."""
    keys = effects.index.set_names(range(effects.index.nlevels)).to_frame().astype(object)
    return keys.where(keys.notna(), missing).to_numpy().tolist()  # type: ignore[no-any-return]


def print_effects(effects: "pd.DataFrame", rows: str, level: float) -> None:
    """Print a table of average effects, under a line that says what they are."""
    names, about = effects.index.names, effects.attrs
    title = f"Average effect on {about['outcome']}, against {names[-1]} = {about['control']}"
    print(notes.printable(f"{title}, over {rows}, with {level * 100:g}% intervals:"))
    lines = zip(_keys(effects, "(none)"), effects.to_numpy().tolist(), strict=True)
    print_table([[*names, *effects], *(key + values for key, values in lines)], len(names))
