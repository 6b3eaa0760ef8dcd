"""The code in the README, the manual and the examples runs, and prints what the page shows.

So does that of the last release's, which `promises/released/` keeps.
"""

import ast
import doctest
import re
import runpy
import shlex
import shutil
import sys
import types
from pathlib import Path

import matplotlib
import pandas as pd
import pytest
from typer.testing import CliRunner

from dubito.cli.app import app
from dubito.inference.effort import EFFORTS, IN_ROUNDS, Effort

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S)
NUMBER = r"-?\d+\.?\d*"
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if BLOCK.search(page.read_text("utf-8"))
]
# These pages make many fits, or large ones. Their features have quick tests elsewhere.
LONGEST = {"models", "observations", "places", "sign-off", "terms"}
PROGRAMS = [[own[:2] for own in BLOCK.findall(page.read_text("utf-8"))] for page in PAGES]
PROGRAMS += [[("python", script.read_text("utf-8"))] for script in ROOT.glob("examples/*.py")]
# The chains here are cut short, so they need not converge.
pytestmark = pytest.mark.filterwarnings(
    "ignore::dubito.exceptions.Note",
    "ignore::dubito.exceptions.Extrapolation",
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore::dubito.exceptions.FlatteringScore",
)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    run(f"dubito demo --out {folder}")
    return folder


@pytest.fixture(autouse=True)
def elsewhere(demo, tmp_path, monkeypatch):
    """The reader has run the demo."""
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo, "dubito-demo")


def run(line):
    program, *arguments = shlex.split(line, comments=True)
    if program == "make":
        assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text(), line
        return ""
    assert program == "dubito", line
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 0, f"{line}\n{result.output}"
    return result.output


def is_shown(line, printed):
    """The words are the same. The numbers may differ as those of two seeds do."""
    pattern = f"({NUMBER})".join(
        r"\s*".join(map(re.escape, p.split())) for p in re.split(NUMBER, line)
    )
    pattern = pattern.replace(f"({NUMBER})", rf"\s*({NUMBER})\s*")
    shown = [float(number) for number in re.findall(NUMBER, line)]
    # A percentage is a coverage or a share, in which a fifth would be another result.
    is_percent = [bool(sign) for sign in re.findall(f"{NUMBER}(%?)", line)]
    expected = [
        pytest.approx(number, abs=6) if percent else pytest.approx(number, rel=0.2, abs=0.05)
        for number, percent in zip(shown, is_percent, strict=True)
    ]
    return any(
        list(map(float, match.groups())) == expected for match in re.finditer(pattern, printed)
    )


def test_the_check_of_output_sees_other_words_and_numbers():
    assert is_shown("rows  111  NLL 5.4", "so\nrows 111 NLL   5.42\n")
    assert not is_shown("rows  111  NLL 5.4", "rows 111 NLL 7.0")
    assert not is_shown("rows  111  NLL 5.4", "rows 111 CRPS 5.4")
    assert is_shown("cover 90%", "cover 87%")
    assert not is_shown("cover 90%", "cover 72%")


def released():
    """One that today's manual still shows whole is run with that, and again only as a slow test."""
    for page in sorted(ROOT.glob("tests/promises/released/*.md")):
        is_shown = [own[:2] for own in BLOCK.findall(page.read_text("utf-8"))] in PROGRAMS
        yield pytest.param(page, id=f"released {page.stem}", marks=[pytest.mark.slow] * is_shown)


def current():
    for page in PAGES:
        yield pytest.param(page, marks=[pytest.mark.slow] * (page.stem in LONGEST))


@pytest.mark.parametrize("page", [*current(), *released()], ids=lambda page: page.name)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")  # A released one does.
def test_a_pages_code_runs(page, capsys, monkeypatch):
    for efforts in (EFFORTS, IN_ROUNDS):
        monkeypatch.setitem(efforts, "thorough", Effort(8, 2, 20, 200, 200, 10))
    module = sys.modules["page"] = types.ModuleType("page")  # a dataclass looks its module up
    for language, code, shown in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, vars(module))
            printed = capsys.readouterr().out
        else:
            printed = "".join(map(run, code.splitlines()))
        for line in shown.splitlines():
            assert is_shown(line, printed), f"{line}\nis not in\n{printed}"


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs(script, capsys):
    runpy.run_path(str(script))
    printed = capsys.readouterr().out
    assert printed
    assert "nan" not in printed


@pytest.mark.slow
def test_the_examples_in_the_docstrings_run():
    """The examples of the estimators, and of their distributions, continue from each other."""
    runner, parser = (
        doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE),
        doctest.DocTestParser(),
    )
    names = {"pd": pd}
    for path in sorted(
        ROOT.glob("src/dubito/**/*.py"), key=lambda p: ("estimators" not in p.parts, p)
    ):
        nodes = ast.walk(ast.parse(path.read_text("utf-8")))
        documented = (
            n for n in nodes if isinstance(n, ast.Module | ast.ClassDef | ast.FunctionDef)
        )
        for node in documented:
            test = parser.get_doctest(ast.get_docstring(node) or "", names, path.stem, str(path), 0)
            runner.run(test, clear_globs=False)
            names = test.globs if {"estimators", "prediction"} & set(path.parts) else names
    assert runner.tries > 50
    assert not runner.failures
