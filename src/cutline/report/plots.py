"""Learning curves across all phases, and the report's charts."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cutline.models.record import Record

COLUMNS = ("epoch", "phase", "train_loss", "val_loss", "val_CIDEr", "penalty", "reward")
COLOURS = ("#3b82d6", "#d9730d")  # Both show on white and on black.
INK = "#010203"  # Stands for the colour of the page's text.
STYLE: Any = {
    **dict.fromkeys(("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
    **{"svg.hashsalt": "cutline", "svg.fonttype": "none", "axes.spines.top": False, "axes.spines.right": False},
}


def write_curves(path: Path, epochs: Sequence[dict[str, Any]]) -> None:
    """The trained epochs, numbered through all phases."""
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, restval="nan", lineterminator="\n")  # DVC would draw a blank as 0.
        writer.writeheader()
        writer.writerows(row | {"epoch": n} for n, row in enumerate((row for row in epochs if row["epoch"]), 1))


@rc_context(STYLE)
def curve_chart(record: Record, phases: Mapping[str, str], lines: Mapping[str, str], title: str) -> str:
    """Each phase has its own lines, which start from the model that it was given. The last of `lines` is marked."""
    axes, start, colours = _axes("epoch, counted through all phases", title), 0, COLOURS[-len(lines) :]
    for number, (phase, kept) in enumerate(record.kept.items()):
        rows = {row["epoch"]: row for row in record.epochs if row["phase"] == phase}
        for (key, label), colour in zip(lines.items(), colours, strict=True):
            if points := {start + epoch: row[key] for epoch, row in rows.items() if key in row}:
                axes.plot([*points], [*points.values()], "o-", color=colour, markersize=3, label=label)
        mark: dict[str, Any] = {"markersize": 10, "fillstyle": "none", "color": INK, "gid": f"kept-{key}-{phase}"}
        axes.plot(start + kept, rows[kept][key], "o", label="selected", **mark)
        axes.axvspan(start, start + max(rows), color=INK, alpha=0.07 * (number % 2), linewidth=0)
        place = start + max(rows) / 2, 1.02 + 0.08 * (number % 2)
        axes.text(*place, phases[phase], ha="center", size=9, transform=axes.get_xaxis_transform())
        start += max(rows)
    return _as_svg(axes)


@rc_context(STYLE)
def length_chart(series: Mapping[str, Mapping[str, float]]) -> str:
    axes = _axes("words in a caption", "share of captions")
    for (label, counts), colour in zip(series.items(), COLOURS, strict=False):
        shares = [count / sum(counts.values()) for count in counts.values()]
        axes.bar([*map(int, counts)], shares, color=colour, alpha=0.7, label=label)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return _as_svg(axes)


def _axes(x: str, y: str) -> Axes:
    axes = Figure((4.4, 3), layout="constrained").add_subplot(xlabel=x, ylabel=y)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return axes


def _as_svg(axes: Axes) -> str:
    """To stand inside the page, whose colours it takes. It holds no text of the user's."""
    handles, labels = axes.get_legend_handles_labels()
    if named := dict(zip(labels, handles, strict=True)):
        axes.legend([*named.values()], [*named], frameon=False)
    assert isinstance(axes.figure, Figure)
    metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    axes.figure.savefig(buffer := io.StringIO(), format="svg", transparent=True, metadata=metadata)
    return "<svg" + buffer.getvalue().partition("<svg")[2].replace(INK, "currentColor")
