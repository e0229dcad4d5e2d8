"""The Matplotlib style of all plots, and their export to SVG and PDF."""

import base64
import io
import re
import warnings
from collections.abc import Generator, Mapping
from contextlib import contextmanager

import matplotlib
from matplotlib.figure import Figure

_STYLE = {
    "text.parse_math": False,  # "$" in a label or a file name is literal
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the viewer renders the text, so its fonts can cover any script
    "svg.hashsalt": "intone",
    "pdf.fonttype": 42,  # publishers reject Type 3 fonts
}
# Without timestamps, the files are reproducible.
_METADATA_BY_FORMAT = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}


@contextmanager
def create_figure(width_inches: float, height_inches: float) -> Generator[Figure]:
    """Yield a new figure. The style applies only inside the block, so save the figure there."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        yield Figure((width_inches, height_inches), layout="constrained")


def wrap_name(name: str, line_length: int) -> str:
    """Break `name` into lines of at most `line_length` characters, preferably at separators."""
    lines = [""]
    for part in re.findall(rf"[^ :/]{{0,{line_length - 1}}}.?", name):
        if len(lines[-1]) + len(part) > line_length:
            lines.append("")
        lines[-1] += part
    return "\n".join(line.strip() for line in lines)


class Chart:
    """A rendered figure.

    Attributes:
        images: The encoded image in each format, "svg" and "pdf".
    """

    def __init__(self, figure: Figure) -> None:
        self.images: dict[str, bytes] = {}
        for image_format, metadata in _METADATA_BY_FORMAT.items():
            buffer = io.BytesIO()
            figure.savefig(buffer, format=image_format, metadata=metadata)
            self.images[image_format] = buffer.getvalue()

    @property
    def data_url(self) -> str:
        """The SVG image as a data URL."""
        return f"data:image/svg+xml;base64,{base64.b64encode(self.images['svg']).decode()}"


def collect_figure_files(charts: Mapping[str, Chart]) -> dict[str, bytes]:
    """Return every image of the named `charts`, by path relative to the report directory."""
    return {
        f"figures/{name}.{image_format}": image
        for name, chart in charts.items()
        for image_format, image in chart.images.items()
    }
