"""Give all figures one style, which is set on each axes and leaves Matplotlib's settings alone."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import pandas as pd
from matplotlib import font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.text import Text

from dubito.common import checks

# Okabe and Ito's palette, which stays distinct under every common colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, ORANGE = PALETTE[:2]
GREY = "#666666"
SIZE = (4.8, 3.5)
MOST_NAMES = 15  # of columns or classes, that fit along an axis


def axes(ax: Axes | None, x: str, y: str) -> Axes:
    """Return styled axes with these labels. If `ax` is None, make a new figure."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=SIZE, layout="constrained")[1]
    literal(ax.set_xlabel(plain(x, 72)), ax.set_ylabel(plain(y, 42)))
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    ax.grid(color="#e6e6e6", linewidth=0.6)
    return ax


def plain(text: object, most: int = 24) -> str:
    """Return a user's text on one line, cut to at most `most` characters."""
    line = "".join(c if c.isprintable() else " " for c in str(text))
    return line if len(line) <= most else line[: most - 1] + "…"


def name_ticks(ax: Axes, side: str, names: Iterable[object]) -> None:
    """Label the positions 0, 1, 2 and so on along one axis, slanting labels that would collide."""
    labels = [plain(name) for name in names]
    axis = ax.xaxis if side == "x" else ax.yaxis
    slanted = side == "x" and max(map(len, labels), default=0) * len(labels) > 36
    turn: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    axis.set_ticks(range(len(labels)), labels, **(turn if slanted else {}))
    literal(*axis.get_ticklabels())


class _SpacedLocator(ticker.AutoLocator):
    """This locator places fewer ticks on a horizontal axis when their labels are long."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        ticks = super().tick_values(vmin, vmax)
        # Matplotlib allows 3 em for a label. A digit takes about 0.64 em, and we add a space.
        width = 1 + 0.64 * max(len(f"{tick:g}") for tick in ticks)
        bins = int(3 * self.axis.get_tick_space() / width)  # type: ignore[union-attr]
        if len(ticks) - 2 <= bins:
            return ticks
        return ticker.MaxNLocator(max(bins, 2), steps=[1, 2, 5, 10]).tick_values(vmin, vmax)


def space_ticks(ax: Axes) -> None:
    """Keep long numbers along the bottom and the top of a finished plot from colliding."""
    for axis in (part.xaxis for part in (ax, *ax.child_axes)):
        if type(axis.get_major_locator()) is ticker.AutoLocator:
            axis.set_major_locator(_SpacedLocator())


def legend(ax: Axes, handles: Iterable[Any], names: Iterable[object], **more: Any) -> None:
    """Add a legend whose labels may be a user's text."""
    look: dict[str, Any] = {"fontsize": "small", "framealpha": 0.8, "edgecolor": "none"}
    box = ax.legend(list(handles), [plain(n, 30) for n in names], **look, **more)
    literal(*box.get_texts())


def band(ax: Axes, x: Any, lower: Any, upper: Any, alpha: float, colour: str = BLUE) -> Any:
    """Shade an interval, with no outline."""
    return ax.fill_between(x, lower, upper, color=colour, alpha=alpha, linewidth=0)


def literal(*texts: Text) -> None:
    """Show texts literally, never as formulas, in a font that has all their letters."""
    for text in texts:
        text.set(parse_math=False, usetex=False)
        letters = frozenset(map(ord, text.get_text()))
        if not _has(font_manager.findfont(text.get_fontproperties()), letters):
            text.set_fontfamily([*text.get_fontfamily(), *_font_with(letters)])


@lru_cache(maxsize=256)
def _font_with(letters: frozenset[int]) -> list[str]:
    """Return the name of an installed font that has these letters, as a list of at most one.

    The system is searched, since Matplotlib's cached list misses fonts that were installed later.
    """
    paths = sorted(font_manager.findSystemFonts(), key=lambda p: ("Regular" not in p, p))
    for path in (path for path in paths if _has(path, letters)):
        font_manager.fontManager.addfont(path)
        return [font_manager.get_font(path).family_name]
    return []


def _has(path: str, letters: frozenset[int]) -> bool:
    try:
        return all(map(font_manager.get_font(path).get_char_index, letters))
    except (OSError, RuntimeError):  # no font that FreeType can draw
        return False


def cell(value: Any) -> str:
    """Return a value as the text of a table's cell."""
    return "" if pd.isna(value) else f"{value:.6g}" if isinstance(value, float) else str(value)


def pick(names: Iterable[str], wanted: str | None) -> int:
    """Return the position of the wanted target, or 0 if none is named."""
    names = list(names)
    if wanted is None:
        return 0
    checks.one_of("target", wanted, names)
    return names.index(wanted)
