"""The README's chart: the quality of the answers beside the speed."""

from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from benchmarks.harness import Result
from benchmarks.report import describe_ratio

OURS, THEIRS = "#1f6fb4", "#b9bec5"


def draw_chart(
    quality: Sequence[Sequence[str]], groups: dict[str, list[Result]], path: Path
) -> None:
    """Draw rows of (task, measure, our score, peer, its score), and each group's speed ratios."""
    height = 0.9 + 0.55 * max(len(quality), len(groups) * 0.6)
    figure, (left, right) = plt.subplots(1, 2, figsize=(12, height), layout="constrained")
    _draw_quality(left, quality)
    _draw_speed(right, groups)
    for axes in (left, right):
        axes.invert_yaxis()
        axes.margins(y=0.02)
        axes.tick_params(axis="y", labelsize=9, length=0)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def _draw_quality(axes: Axes, rows: Sequence[Sequence[str]]) -> None:
    for at, (_, _, ours, peer, theirs) in enumerate(rows):
        scores = [float(ours), float(theirs)]
        widths = [score / max(scores) for score in scores]  # the measures have no common scale
        bars = axes.barh([at - 0.19, at + 0.19], widths, 0.36, color=[OURS, THEIRS])
        axes.bar_label(bars, [f"{ours} skmini", f"{theirs} {peer}"], padding=3, fontsize=8)
    axes.set_yticks(range(len(rows)), [f"{task}\n{measure}" for task, measure, *_ in rows])
    axes.set(xlim=(0, 1.7), xticks=[], title="Answers with the defaults, beside the best peer")
    axes.spines["bottom"].set_visible(False)


def _draw_speed(axes: Axes, groups: dict[str, list[Result]]) -> None:
    threads = max(result.threads for members in groups.values() for result in members)
    ratios = [[r.ratio() for r in members if r.threads == threads] for members in groups.values()]
    means = list(map(geometric_mean, ratios))
    bars = axes.barh(list(groups), [mean - 1 for mean in means], 0.6, left=1, color=OURS)
    axes.bar_label(bars, list(map(describe_ratio, means)), padding=3, fontsize=8)
    axes.set(xscale="log", xlim=(min(1, *means), 2 * max(means)))
    axes.set_title(f"Times faster than the fastest peer, on {threads} cores")
    axes.xaxis.set_major_formatter("{x:g}×")
