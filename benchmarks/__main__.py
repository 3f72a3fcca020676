"""Time skmini beside its peers. With no options: each default path, on real data."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import traceback
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from threadpoolctl import threadpool_info

from benchmarks import harness, report

SUITES = ("neighbors", "tree", "recommender", "cluster", "startup")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"run whole: all, {', '.join(SUITES)}")
    parser.add_argument("-k", default="", help="only the workloads that match this pattern")
    parser.add_argument("--threads", type=int, nargs="+", help="run once with each count")
    parser.add_argument("--save", type=Path, help="append the results to this JSON Lines file")
    return parser.parse_args()


def run_here(options: argparse.Namespace, log: Path) -> bool:
    """Run the chosen workloads in this process; return whether none failed."""
    succeeded = True
    for suite in SUITES if options.suites in ([], ["all"]) else options.suites:
        for workload in import_module(f"benchmarks.{suite}").workloads():
            wanted = options.suites or options.k or workload.headline
            if not wanted or not re.search(options.k, workload.name):
                continue
            try:
                result = harness.run(workload)
            except harness.Unavailable as reason:
                print(f"Skipped {workload.name}: {reason}", file=sys.stderr)
            except Exception:
                print(f"FAILED {workload.name}\n{traceback.format_exc()}", file=sys.stderr)
                succeeded = False
            else:
                print(report.describe_row(result), *result.notes, sep="\n  ", file=sys.stderr)
                with log.open("a") as file:
                    print(json.dumps(asdict(result)), file=file)
    for library in threadpool_info():
        if library["user_api"] == "blas":
            owner = Path(library["filepath"]).parent.name
            print(f"BLAS in {owner}: {library.get('architecture')}", file=sys.stderr)
    return succeeded


def run_limited(options: argparse.Namespace, threads: int, log: Path) -> bool:
    """Run in a process that can see only so many cores, which every thread pool respects."""
    cores = sorted(os.sched_getaffinity(0))[:threads]
    command = [sys.executable, "-m", "benchmarks", *options.suites, "-k", options.k, "--save", log]
    child = subprocess.run(
        command, stdout=subprocess.DEVNULL, preexec_fn=lambda: os.sched_setaffinity(0, cores)
    )
    return child.returncode == 0


def main() -> None:
    options = parse_options()
    with tempfile.TemporaryDirectory() as folder:
        log = options.save or Path(folder, "results.jsonl")
        log.touch()
        if options.threads:
            outcomes = [run_limited(options, threads, log) for threads in options.threads]
        else:
            outcomes = [run_here(options, log)]
        results = harness.load_results(log)
    groups = report.split_by(results, lambda result: result.group)
    print(report.results_table(results), report.ratios_table(groups), sep="\n\n")
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
