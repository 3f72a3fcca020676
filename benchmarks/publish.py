"""Put saved results in the manual: `python -m benchmarks.publish RESULTS`."""

import csv
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks import report
from benchmarks.chart import draw_chart
from benchmarks.harness import Result, load_results

DOCS = Path(__file__).parent.parent / "docs"
PAGE = DOCS / "benchmarks.md"
COLUMNS = "workload", "threads", "skmini_seconds", "peak_mb", "peer", "peer_seconds", "sampled"


def write_csv(results: Sequence[Result], path: Path) -> None:
    """Write a row for each workload, thread count and peer."""
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        for result in sorted(results, key=lambda result: (result.name, result.threads)):
            ours = result.name, result.threads, f"{result.seconds:.3g}"
            for peer, seconds in result.peer_seconds.items():
                theirs = peer, f"{seconds:.3g}", result.is_sampled(peer)
                writer.writerow((*ours, f"{result.peak_bytes / 1e6:.1f}", *theirs))


def replace_tables(text: str, tables: dict[str, str]) -> str:
    """Replace what stands between the comments `<!-- name -->` and `<!-- end -->`."""
    for name, table in tables.items():
        before, after = re.split(f"(?s)(?<=<!-- {name} -->).*?(?=<!-- end -->)", text)
        text = f"{before}\n\n{table}\n\n{after}"
    return text


def read_table(text: str, name: str) -> list[list[str]]:
    """Return the cells of the table that follows the comment `<!-- name -->`."""
    lines = text.split(f"<!-- {name} -->")[1].strip().split("\n\n")[0].splitlines()
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines[2:]]


if __name__ == "__main__":
    saved = load_results(Path(sys.argv[1]))
    groups = report.split_by(saved, lambda result: result.group)
    speeds = {name: each for name, each in groups.items() if any(r.headline for r in each)}
    # Start-up is in the main table, so its rows are not listed again as lost.
    lost = {r.name for r in saved if r.ratio() < 1 and "start-up" not in r.group}
    tables = {
        "main": report.ratios_table(groups),
        "lost": report.ratios_table(report.split_by(saved, lambda r: r.name * (r.name in lost))),
    }
    PAGE.write_text(replace_tables(PAGE.read_text(), tables))
    write_csv(saved, DOCS / "benchmarks.csv")
    quality = read_table(PAGE.read_text(), "quality")
    shown = [[task.strip("*"), *cells[:4]] for task, *cells in quality if task.startswith("**")]
    draw_chart(shown, speeds, DOCS / "images" / "overview.png")
