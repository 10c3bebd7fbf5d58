"""Draw each large case of a benchmark run as a share of the limit, beside the peers."""

import argparse
import json
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from perf.cases import FAMILIES
from perf.floor import LARGE_US
from perf.report import Result, peer_times, share, timed

# Label, marker and colour. The markers differ so that the chart reads without colour.
PEERS = {
    "cupy": ("CuPy", "o", "#009e73"),
    "torch": ("PyTorch", "s", "#d55e00"),
    "torch_compile": ("torch.compile", "D", "#e69f00"),
    "jax": ("jax.jit", "^", "#cc79a7"),
    "cudnn": ("cuDNN", "x", "#333333"),
}
PANELS = (("softmax", "fused"), ("copy", "one_hot"), ("reduce",))


def draw_family(axes: Axes, family: str, results: list[Result]) -> None:
    names = [result["case"]["name"] for result in results]
    axes.barh(names, [share(result) for result in results], 0.7, color="#9ecae9", label="cupyops")
    for peer, (label, marker, colour) in PEERS.items():
        points = [
            (result["floor_us"] / peer_times(result)[peer], row)
            for row, result in enumerate(results)
            if peer in peer_times(result)
        ]
        if points:
            axes.scatter(*zip(*points, strict=True), 16, colour, marker=marker, label=label)
    axes.axvline(1, color="black", linestyle="--", linewidth=1, label="memory limit")
    axes.set(xlim=(0, 1.08), ylim=(len(results) - 0.4, -0.6))
    axes.set_title(family, loc="left", fontweight="bold")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)


def draw(run: dict) -> Figure:
    large = [result for result in timed(run["results"]) if result["floor_us"] >= LARGE_US]
    members = {name: [result for result in large if result["family"] == name] for name in FAMILIES}
    panels = [drawn for families in PANELS if (drawn := list(filter(members.get, families)))]
    figure = Figure(figsize=(2 + 4 * len(panels), 8), layout="constrained")
    for column, families in zip(figure.add_gridspec(1, len(panels)), panels, strict=True):
        heights = [len(members[family]) + 1 for family in families]
        cells = column.subgridspec(len(families), 1, height_ratios=heights)
        for cell, family in zip(cells, families, strict=True):
            draw_family(figure.add_subplot(cell), family, members[family])
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    figure.suptitle(f"Share of the memory limit on {run['machine']['device']} (higher is faster)")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path, nargs="?", default=Path("build/bench.json"))
    parser.add_argument("--output", type=Path, default=Path("docs/performance.svg"))
    options = parser.parse_args()
    with rc_context({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "cupyops"}):
        figure = draw(json.loads(options.report.read_text()))
        figure.savefig(options.output, dpi=130, metadata={"Date": None})


if __name__ == "__main__":
    main()
