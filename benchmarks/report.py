"""Results as Markdown tables."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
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
        return peer + "†" * result.is_sampled(peer)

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


def split_by(results: Iterable[Result], key: Callable[[Result], str]) -> dict[str, list[Result]]:
    """Return the results of each key, in order of first appearance. An empty key is left out."""
    parts = defaultdict(list)
    for result in results:
        if key(result):
            parts[key(result)].append(result)
    return parts


def ratios_table(parts: dict[str, list[Result]]) -> str:
    """Give each part's fastest peers, and for each thread count its mean and its lowest ratio."""
    counts = sorted({result.threads for members in parts.values() for result in members})
    header = ["Workload", "Fastest peers", *(f"{n} thread{'s' * (n > 1)}" for n in counts)]
    lines = [header, ["---"] * len(header)]
    for name, members in parts.items():
        size = len({result.name for result in members})
        by_peer = split_by(members, lambda result: result.best_peer.split(",")[0])
        peers = [
            peer + "†" * any(result.is_sampled(result.best_peer) for result in won)
            for peer, won in by_peer.items()
        ]
        ratios = ([r.ratio() for r in members if r.threads == count] for count in counts)
        title = f"{name} ({size})" if size > 1 else name
        lines.append([title, ", ".join(sorted(peers)), *map(_describe_ratios, ratios)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _describe_ratios(ratios: Sequence[float]) -> str:
    mean = describe_ratio(geometric_mean(ratios)) if ratios else ""
    return f"{mean} ({describe_ratio(min(ratios))})" if len(ratios) > 1 else mean


def describe_ratio(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 10 else f"{ratio:.{1 if ratio >= 1 else 2}f}×"
