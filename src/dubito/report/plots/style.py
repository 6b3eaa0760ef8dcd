"""One look for all figures. It is set on each axes, and leaves Matplotlib's settings alone."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import pandas as pd
from matplotlib import font_manager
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
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=SIZE, layout="constrained")[1]
    literal(ax.set_xlabel(plain(x, 72)), ax.set_ylabel(plain(y, 42)))
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    ax.grid(color="#e6e6e6", linewidth=0.6)
    return ax


def plain(text: object, most: int = 24) -> str:
    """A user's text on one line, of a length that fits."""
    line = "".join(c if c.isprintable() else " " for c in str(text))
    return line if len(line) <= most else line[: most - 1] + "…"


def name_ticks(ax: Axes, side: str, names: Iterable[object]) -> None:
    labels = [plain(name) for name in names]
    axis = ax.xaxis if side == "x" else ax.yaxis
    slanted = side == "x" and max(map(len, labels), default=0) * len(labels) > 36
    turn: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    axis.set_ticks(range(len(labels)), labels, **(turn if slanted else {}))
    literal(*axis.get_ticklabels())


def legend(ax: Axes, handles: Iterable[Any], names: Iterable[object], **more: Any) -> None:
    look: dict[str, Any] = {"fontsize": "small", "framealpha": 0.8, "edgecolor": "none"}
    box = ax.legend(list(handles), [plain(n, 30) for n in names], **look, **more)
    literal(*box.get_texts())


def band(ax: Axes, x: Any, lower: Any, upper: Any, alpha: float, colour: str = BLUE) -> Any:
    """A shaded interval, with no outline."""
    return ax.fill_between(x, lower, upper, color=colour, alpha=alpha, linewidth=0)


def literal(*texts: Text) -> None:
    """Users' words are no formulas. Letters that the font lacks get a font that has them."""
    for text in texts:
        text.set(parse_math=False, usetex=False)
        letters = frozenset(map(ord, text.get_text()))
        if not _has(font_manager.findfont(text.get_fontproperties()), letters):
            text.set_fontfamily([*text.get_fontfamily(), *_font_with(letters)])


@lru_cache(maxsize=256)
def _font_with(letters: frozenset[int]) -> list[str]:
    """Matplotlib's own list of fonts is made once, and would miss any installed since."""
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
    return "" if pd.isna(value) else f"{value:.6g}" if isinstance(value, float) else str(value)


def pick(names: Iterable[str], wanted: str | None) -> int:
    names = list(names)
    if wanted is None:
        return 0
    checks.one_of("target", wanted, names)
    return names.index(wanted)
