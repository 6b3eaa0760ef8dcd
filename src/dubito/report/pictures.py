"""A figure as an image for the page."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from dubito.report.plots import style


class Picture(NamedTuple):
    source: str
    caption: str


def picture(draw: Callable[..., Any], caption: str) -> Picture:
    """An image, unlike inline SVG, cannot reach the page. Its text is set in the reader's fonts."""
    figure, content = Figure(style.SIZE, layout="constrained"), io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings(action="ignore"):
        draw(ax=figure.subplots())
        figure.savefig(
            content, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    return Picture(
        f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}", caption
    )
