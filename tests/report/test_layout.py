"""The report's figures and tables can be read."""

from itertools import pairwise

import pytest

from dubito.report import sections


@pytest.mark.parametrize("ends", [(0, 180_000), (-0.13, 0.06), (100_000, 260_000)])
def test_long_tick_labels_do_not_collide(ends):
    drawn = []

    def draw(ax):
        ax.set_xlim(ends)
        ax.set_yticks([0], ["a long name of an input"])
        drawn.append(ax)

    sections.picture(draw, "")
    drawn[0].figure.draw_without_rendering()
    labels = [t for t in drawn[0].get_xticklabels() if ends[0] <= t.get_position()[0] <= ends[1]]
    boxes = [label.get_window_extent() for label in labels]
    assert len(boxes) >= 2
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_a_column_of_flags_is_not_blank_when_none_is_raised():
    assert sections.as_table([{"column": "age", "shifted": False}])["rows"] == [["age", "no"]]
