"""Results as Markdown tables."""

from collections.abc import Sequence
from itertools import groupby
from statistics import geometric_mean

from benchmarks.harness import Result


def describe_time(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{describe_number(seconds / size)} {unit}"
    return f"{describe_number(seconds * 1e6)} µs"


def describe_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def describe_row(result: Result) -> str:
    def peer_name(peer: str) -> str:
        is_sampled = any(note.startswith(f"{peer}: ") for note in result.notes)
        return peer + "†" * is_sampled

    targets = [f"{result.target:.3g}×"] + [
        f"{goal:g}× {peer_name(peer)} ({describe_number(result.ratio(peer))}×)"
        for peer, goal in result.peer_targets.items()
        if peer in result.peer_seconds
    ]
    cells = [
        result.name,
        str(result.threads),
        describe_time(result.seconds),
        f"{peer_name(result.best_peer)}, {describe_time(result.peer_seconds[result.best_peer])}",
        f"{describe_number(result.ratio())}×",
        ", ".join(targets) + ("" if result.is_met else " **missed**"),
        f"{result.peak_bytes / 1e6:,.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def results_table(results: Sequence[Result]) -> str:
    """List every result, the worst ratio first."""
    header = (
        "| Workload | Threads | skmini | Fastest peer | Ratio | Target | Peak MB |\n" + "|---" * 7
    )
    return "\n".join([header + "|", *map(describe_row, sorted(results, key=Result.ratio))])


def means_table(results: Sequence[Result]) -> str:
    """Give each group's geometric mean against the fastest peer, and each peer that ran it all."""

    def key(result: Result) -> tuple[str, int]:
        return result.group, result.threads

    lines = ["| Group | Threads | Workloads | Fastest peer | Each peer |", "|---" * 5 + "|"]
    for (group, threads), grouped in groupby(sorted(results, key=key), key):
        if not group:
            continue
        members = list(grouped)
        peers = [p for p in members[0].peer_seconds if all(p in r.peer_seconds for r in members)]
        means = {
            peer: describe_number(geometric_mean(result.ratio(peer) for result in members))
            for peer in (None, *peers)
        }
        each = ", ".join(f"{peer} {means[peer]}×" for peer in peers)
        lines.append(f"| {group} | {threads} | {len(members)} | {means[None]}× | {each} |")
    return "\n".join(lines)
