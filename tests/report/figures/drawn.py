"""Reading back what a figure shows."""

import html
import io
import re

import matplotlib as mpl


def drawn_texts(ax):
    """Each text as it is really drawn. Mathematics would come in pieces, or raise."""
    file = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file, format="svg")
    return [html.unescape(text) for text in re.findall(r"<text[^>]*>([^<]*)</text>", file.getvalue())]


def ticks(labels):
    return [label.get_text() for label in labels]
