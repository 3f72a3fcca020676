"""Times skmini and its peers on the same job, and checks that their answers agree.

A suite is a package with a function `workloads()` that yields `Workload`s. `python -m benchmarks`
limits the whole process to the number of threads asked for, which `n_threads()` returns.
"""

import gc
import json
import time
import tracemalloc
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import joblib

# A call is repeated until it has used this long, and the best time counts.
SECONDS_PER_CONTENDER = 0.4
# Past this, warming up is lost in the noise, and one run counts.
SLOW_SECONDS = 1.5


class Unavailable(Exception):
    """A workload's data or peer is not on this machine."""


class Timed(NamedTuple):
    """What a peer returns if it times itself. A `note` says so if a sample was "scaled up"."""

    seconds: float
    answer: Any
    note: str = ""


@dataclass
class Contest:
    """One job, as skmini and each peer do it. The calls take no arguments and return answers.

    `agree(ours, theirs)` tells whether two answers match as closely as the methods allow; give a
    mapping by peer if that differs between them.
    """

    ours: Callable[[], Any]
    peers: Mapping[str, Callable[[], Any]]
    agree: Callable[[Any, Any], bool] | Mapping[str, Callable[[Any, Any], bool]]


@dataclass
class Workload:
    """A named contest, whose data are made only if it runs.

    `target` is the ratio to reach against the fastest peer, and `peer_targets` against given
    ones. Workloads with the same `group` get a geometric mean. `headline` ones are the default
    paths on real data, which a plain `python -m benchmarks` runs.
    """

    name: str
    build: Callable[[], Contest]
    target: float = 1.0
    peer_targets: Mapping[str, float] = field(default_factory=dict)
    group: str = ""
    headline: bool = False


@dataclass
class Result:
    """A workload's times in seconds, and the most memory that skmini held at once."""

    name: str
    group: str
    headline: bool
    threads: int
    seconds: float
    peer_seconds: dict[str, float]
    peak_bytes: int
    target: float
    peer_targets: dict[str, float]
    notes: list[str]

    @property
    def best_peer(self) -> str:
        return min(self.peer_seconds, key=self.peer_seconds.__getitem__)

    def ratio(self, peer: str | None = None) -> float:
        return self.peer_seconds[peer or self.best_peer] / self.seconds

    def is_sampled(self, peer: str) -> bool:
        """Tell whether a peer was timed on a sample, and its time scaled up."""
        return any(note.startswith(f"{peer}: ") and "scaled up" in note for note in self.notes)

    @property
    def is_met(self) -> bool:
        targets = {self.best_peer: self.target}.items() | self.peer_targets.items()
        return all(self.ratio(peer) >= goal for peer, goal in targets if peer in self.peer_seconds)


def n_threads() -> int:
    """Return the number of threads that every contender should use."""
    return joblib.cpu_count()


def run(workload: Workload) -> Result:
    """Run a workload. A peer that is unavailable is noted; one that disagrees is an error."""
    contest = workload.build()
    contest.ours()  # compiles
    ours = best_time(contest.ours)
    peer_seconds, notes = {}, []
    for name, call in contest.peers.items():
        try:
            theirs = best_time(call)
        except Unavailable as reason:
            notes.append(f"{name} was not run: {reason}")
            continue
        agree = contest.agree[name] if isinstance(contest.agree, Mapping) else contest.agree
        if not agree(ours.answer, theirs.answer):
            raise AssertionError(f"{workload.name}: skmini and {name} disagree")
        peer_seconds[name] = theirs.seconds
        if theirs.note:
            notes.append(f"{name}: {theirs.note}")
    if not peer_seconds:
        raise Unavailable("; ".join(notes))
    return Result(
        workload.name,
        workload.group,
        workload.headline,
        n_threads(),
        ours.seconds,
        peer_seconds,
        peak_memory(contest.ours),
        workload.target,
        dict(workload.peer_targets),
        notes,
    )


def best_time(call: Callable[[], Any]) -> Timed:
    """Return the shortest of several runs, and the answer."""
    gc.collect()
    time.sleep(0.05)  # lets the last contender's threads stop spinning
    times: list[float] = []
    while sum(times) < (SECONDS_PER_CONTENDER if len(times) >= 3 else SLOW_SECONDS):
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
        if isinstance(answer, Timed):
            return answer
    return Timed(min(times), answer)


def peak_memory(call: Callable[[], Any]) -> int:
    """Return the most bytes that a call holds at once. Kernels cannot allocate unseen."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def load_results(path: Path) -> list[Result]:
    """Read saved results. A later run of a workload replaces an earlier one."""
    results = (Result(**json.loads(line)) for line in path.read_text().splitlines())
    return list({(result.name, result.threads): result for result in results}.values())
