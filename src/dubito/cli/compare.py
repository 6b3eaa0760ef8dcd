"""`dubito compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from dubito.cli.options import AsJson, DataFile, Reading
from dubito.cli.output import print_json, print_table


def compare(
    data: DataFile,
    models: Annotated[list[Path], Argument(metavar="MODEL...", help="Two or more model files.")],
    json: AsJson = False,
    *,
    reading: Reading,
) -> None:
    """Rank models of one table by their leave-one-out score."""
    from dubito.cli.reading import Table
    from dubito.fitted.model_file import load
    from dubito.report.comparison import rank

    table, loaded = Table(data, reading), {str(path): load(path).fitted for path in models}
    if len({tuple(table.find(m.targets.names)) for m in loaded.values()}) > 1:
        raise ValueError("The models predict different columns. Compare models of one target.")
    rows = {name: fitted.observe(*table.rows_for(fitted)) for name, fitted in loaded.items()}
    ranking = rank(loaded, rows).reset_index()
    if json:
        print_json(ranking.to_dict("records"))
        return
    print_table([list(ranking), *ranking.to_numpy().tolist()])
    print("\nHigher elpd is better. A difference within two se_diff may be chance.")
