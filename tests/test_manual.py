"""The code in the README, the manual and the examples runs."""

import re
import runpy
from pathlib import Path

import matplotlib
import pytest
from typer.testing import CliRunner

from dubito.cli.app import app

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text("utf-8")
]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs(page, capsys):
    """Commands run once the page's Python has made the files for them."""
    names = {}
    for language, code in re.findall(
        r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S
    ):
        if language == "python":
            exec(code, names)
        elif any(Path().glob("*.csv")):
            for line in code.splitlines():
                result = CliRunner().invoke(app, line.removeprefix("dubito "))
                assert result.exit_code == 0, result.output
    assert capsys.readouterr().out


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs(script, capsys):
    runpy.run_path(str(script))
    printed = capsys.readouterr().out
    assert printed
    assert "nan" not in printed
