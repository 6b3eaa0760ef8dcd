"""The `dubito inspect` command, which describes a table or a model file."""

import textwrap
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from dubito.cli.options import AsJson, Reading
from dubito.cli.running import print_json, print_table
from dubito.common import checks


def inspect(
    path: Annotated[Path, Argument(metavar="DATA|MODEL", help="A table or a model file.")],
    reading: Reading,
    json: AsJson = False,
) -> None:
    """Show how a table is read, or what a model holds."""
    from dubito.common.container import is_container

    if is_container(path):
        from dubito.cli.model_description import describe_model
        from dubito.persistence.model_file import load

        arguments, fitted = load(path)
        description = describe_model(fitted, arguments["hidden"])
        closing = f"\n{fitted.diagnostics}"
    else:
        from dubito.cli.reading import Table
        from dubito.cli.table_description import describe_table
        from dubito.io.reader import with_limits_told

        table = Table(path, reading)
        description, closing = describe_table(with_limits_told(table.guessed()), table.kinds), ""
        if not json:
            description = table.raw.details | description
    if json:
        print_json(description)
        return

    facts = {k: v for k, v in description.items() if k not in ("columns", "assumption_1")}
    print_table([[k, _text(v)] for k, v in facts.items() if not isinstance(v, dict)], 2)
    lines = [[c["name"], c["kind"], c["missing"], _content(c)] for c in description["columns"]]
    print()
    print_table([["column", "kind", "missing", "content"], *lines], 4)
    if "inclusion" in description:
        print()
        print_table([["input", "mean inclusion probability"], *description["inclusion"].items()])
    if theorems := description.get("theorems"):
        print(f"\nThe nearest result is {theorems['nearest']}. Its assumptions:")
        print_table([["", *item] for item in theorems["assumptions"].items()], 3)
        print(textwrap.fill(theorems["note"], 88))
    if closing:
        print(closing)


def _text(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _content(column: dict[str, Any]) -> str:
    """Return a short summary of a column's levels or range."""
    if "levels" in column:
        levels = column["levels"]
        return f"{checks.counted(len(levels), 'level')}: {checks.listing(levels, 4)}"
    if "mean" in column:
        return "{min:.6g} to {max:.6g}, mean {mean:.6g} ".format(**column) + column.get("unit", "")
    return "{min} to {max}".format(**column) if "min" in column else column.get("reason", "")
