"""The commands and flags that the released manual shows still exist, and the help is whole."""

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from dubito.cli.app import app

READING = (
    "--sep --decimal --encoding --header-row --sheet --date-order --missing --all-rows "
    "--number --category --date --text"
)
FITTING = (
    "--target --drop --task --range --order --positive --event --upper --error --exposure "
    "--trials --group --time --weight --increasing --decreasing --effort --seed --hidden "
    f"--prior --likelihood --method --jobs --time-limit --scheduler {READING}"
)
RELEASED = {
    "demo": "--out",
    "fit": f"-o --checkpoint {FITTING}",
    "predict": f"-o --level --quantiles --above --below --cost --per-class --total --by {READING}",
    "forecast": f"--horizon --future -o --level {READING}",
    "explain": f"-o --background --positive --level {READING}",
    "contrast": f"--set --against -o --positive --level {READING}",
    "evaluate": f"--level --positive --by --cost --json {READING}",
    "report": f"-o --level --positive --by --cost --pair {READING}",
    "cv": f"--level --json {FITTING}",
    "compare": f"--json {READING}",
    "update": f"-o {READING}",
    "calibrate": f"-o {READING}",
    "export": "-o --level",
    "suggest": f"-n --goal -o --level --measured --pending {READING}",
    "propose": f"-n --goal -o --level --measured --pending {READING}",
    "inspect": f"--json {READING}",
    "plan": "--rows --features --smoothness --prior --pairs --p --json",
    "study": "--out --quick --only --paper-setting --jobs",
}
COMMANDS = get_command(app).commands


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_command_keeps_its_flags(name):
    flags = {flag for parameter in COMMANDS[name].params for flag in parameter.opts}
    assert set(RELEASED[name].split()) <= flags


def test_the_help_shows_every_summary_in_full():
    text = CliRunner().invoke(app, ["--help"], env={"COLUMNS": "80"}, terminal_width=78).output
    for command in COMMANDS.values():
        assert command.help.splitlines()[0] in text
