"""Put saved results in the manual: `python -m benchmarks.publish RESULTS`."""

import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks import report
from benchmarks.harness import Result, load_results

DOCS = Path(__file__).parent.parent / "docs"


def draw_chart(results: list[Result], path: Path) -> None:
    """Draw a bar for each grouped workload, at the largest thread count."""
    threads = max(result.threads for result in results)
    shown = [result for result in results if result.group and result.threads == threads]
    groups = list(dict.fromkeys(result.group for result in shown))
    figure, axes = plt.subplots(figsize=(8, 1 + 0.22 * len(shown)), layout="constrained")
    for group in groups:
        members = sorted((r for r in shown if r.group == group), key=Result.ratio, reverse=True)
        ratios = [result.ratio() for result in members]
        bars = axes.barh([r.name for r in members], [r - 1 for r in ratios], left=1, label=group)
        labels = [f"{report.describe_number(r.ratio())}× {r.best_peer}" for r in members]
        axes.bar_label(bars, labels, padding=3, fontsize=8)
    axes.set_xscale("log")
    axes.set_xlim(min(1, *map(Result.ratio, shown)), 4 * max(map(Result.ratio, shown)))
    axes.set_ylim(len(shown) - 0.4, -0.6)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_xlabel(f"Times faster than the fastest peer, on {threads} threads")
    axes.tick_params(axis="y", labelsize=8, length=0)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def replace_tables(page: Path, tables: dict[str, str]) -> None:
    """Replace what stands between the comments `<!-- name -->` and `<!-- end -->`."""

    def replace(match: re.Match[str]) -> str:
        return f"<!-- {match[1]} -->\n\n{tables[match[1]]}\n\n<!-- end -->"

    page.write_text(re.sub(r"(?s)<!-- (\w+) -->.*?<!-- end -->", replace, page.read_text()))


if __name__ == "__main__":
    saved = load_results(Path(sys.argv[1]))
    draw_chart(saved, DOCS / "images" / "speed.png")
    replace_tables(
        DOCS / "benchmarks.md",
        {"means": report.means_table(saved), "results": report.results_table(saved)},
    )
