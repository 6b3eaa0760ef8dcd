"""A program written against a release keeps working: nothing is removed, moved or made required."""

import importlib
import json
from pathlib import Path

import interface
import pytest

RELEASED = json.loads(Path(__file__).with_name("released.json").read_text())


def accepts_the_same_calls(now, then):
    if then is None or now is None:
        return now == then
    by_position = [each for each in then if each[1] != "KEYWORD_ONLY"]
    added = [each for each in now if each not in then]
    return (
        now[: len(by_position)] == by_position
        and all(each in now for each in then)
        and all(default is not None for _, _, default in added)
    )


def test_every_released_name_takes_the_calls_that_it_did():
    now = interface.names()
    assert not [
        name
        for name, then in RELEASED["names"].items()
        if name not in now or not accepts_the_same_calls(now[name], then)
    ]


@pytest.mark.parametrize(
    "changed",
    [lambda b, a=1: 0, lambda a, b=2: 0, lambda a: 0, lambda a, *, b=1: 0, lambda a, b=1, *, c: 0],
)
def test_the_comparison_sees_each_kind_of_break(changed):
    then = interface.signature(lambda a, b=1: 0)
    assert accepts_the_same_calls(interface.signature(lambda a, b=1, c=2: 0), then)
    assert not accepts_the_same_calls(interface.signature(changed), then)


def test_released_modules_keep_their_import_paths():
    for name in RELEASED["names"]:
        if name.count(".") == 2:
            module, _, member = name.rpartition(".")
            assert hasattr(importlib.import_module(module), member)


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_every_released_command_takes_the_flags_that_it_did(command):
    now, then = interface.commands()[command], RELEASED["commands"][command]
    for flag, released in then.items():
        assert now[flag]["required"] <= released["required"], flag
        assert now[flag]["repeats"] >= released["repeats"], flag
        assert now[flag]["switch"] == released["switch"], flag
        # A flag that has come to repeat starts empty. The commands' own tests hold its default.
        if now[flag]["repeats"] == released["repeats"]:
            assert now[flag]["default"] == released["default"], flag
    assert not [flag for flag in now.keys() - then.keys() if now[flag]["required"]]
