#!/usr/bin/env python3
"""Draws what `speed.py --json` wrote. It needs matplotlib.

.venv/bin/python tests/benchmarks/plot.py speed.json docs/speed.png
"""

import json
import statistics
import sys
from pathlib import Path

from matplotlib import pyplot

COLOURS = {"trainer": "#1f6feb", "PyTorch": "#8c959f", "Keras": "#c9d1d9"}


def fastest(rates: dict[str, list[float]], *libraries: str) -> list[float]:
    """The rounds of their best set-up. Of trainer, only the plain run counts."""
    names = [name for name in rates if name.startswith(libraries) and name != "trainer -np 2"]
    return max((rates[name] for name in names), key=statistics.median)


def over_the_best_peer(rates: dict[str, list[float]], library: str) -> float:
    rounds = zip(fastest(rates, library), fastest(rates, "PyTorch", "Keras"), strict=True)
    return statistics.median(ours / theirs for ours, theirs in rounds)


def main(results: str, picture: str) -> None:
    networks = json.loads(Path(results).read_text())
    figure, axes = pyplot.subplots(figsize=(9, 3.2), layout="constrained")
    for place, (library, colour) in enumerate(COLOURS.items()):
        ratios = [over_the_best_peer(rates, library) for rates in networks.values()]
        places = [group + 0.27 * (place - 1) for group in range(len(ratios))]
        bars = axes.bar(places, ratios, 0.25, label=library, color=colour)
        if library == "trainer":
            axes.bar_label(bars, fmt="%.1f")
    axes.set_xticks(range(len(networks)), list(networks))
    axes.set_ylabel("speed over the best peer")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
