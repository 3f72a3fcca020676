"""Chooses how to search dense rows, from estimates of time that never affect an answer.

The *sweep* scores every row, the *screen* scans the rows as small integers, and the *tree* skips
whole boxes of them.
"""

import math
from typing import NamedTuple

import numpy as np

from skmini._core.jit.integer_dot import TILE_ROWS
from skmini._core.jit.vector import WIDTH
from skmini._core.parallel import Executor
from skmini.neighbors._search.base import as_dense
from skmini.neighbors._search.brute import Sweep
from skmini.neighbors._search.dense.kd_tree import Tree
from skmini.neighbors._search.dense.points import Points
from skmini.neighbors._search.dense.quantized import Screen
from skmini.neighbors._search.dense.quantizer import fit_byte_grid, fit_grid

# Nanoseconds for a query, as a + rows looked at * (b + c * columns).
_COSTS = {
    Sweep: (0, 0.25, 0.03),
    Screen: (150, 0.015, 0.0042) if TILE_ROWS > WIDTH else (150, 0.05, 0.01),
    Tree: (100, 2.0, 0.1),
}
_FEW_COLUMNS = 4  # up to here the tree beats the screen
_VISITS_IN_FEW_COLUMNS = 6 * WIDTH
_PROBE_FROM = 8192  # with fewer rows than this, choosing well saves less than it costs
_PROBE_QUERIES = 24


class Plan(NamedTuple):
    """A way to find candidates, with what it takes to estimate its time."""

    finder: Sweep | Screen | Tree
    n_rows: int
    n_columns: int
    step_cost: int
    visits: float = 0.0  # the rows that the tree looks at to find the nearest one, if known

    def query_cost(self, k: int) -> float:
        """Return about how many nanoseconds a query takes, erring on the long side."""
        n_rows: float = self.n_rows
        if isinstance(self.finder, Tree):
            n_rows = min(self.most_visits(k), 8 * k * self.visits or np.inf)
        return self.cost(type(self.finder), n_rows)

    def most_queries(self, k: int) -> int:
        """Return how many queries' working memory makes a few megabytes."""
        n_listed = self.finder.most_queries(k) if isinstance(self.finder, Screen) else 2**12
        return min(n_listed, 2**16 // k, 2**18 // self.n_columns + 8)

    def cost(self, method: type, n_rows: float) -> float:
        """Return the nanoseconds that a method takes for a query if it looks at this many rows."""
        per_query, per_row, per_cell = _COSTS[method]
        return per_query + n_rows * (per_row + per_cell * self.n_columns * self.step_cost)

    def most_visits(self, k: int) -> int:
        """Return how many rows the tree looks at if they fill every dimension evenly."""
        return min(self.n_rows, (k + WIDTH) << min(self.n_columns, 31))


def first_plan(points: Points) -> Plan:
    """Return the sweep, which needs nothing built."""
    return Plan(Sweep(points), len(points.chosen), points.rows.shape[1], points.geometry.step_cost)


def building_cost(points: Points) -> float:
    """Return about how many nanoseconds `best_plan` takes."""
    n_columns = points.rows.shape[1]
    return 80_000 + len(points.chosen) * (30 if n_columns <= _FEW_COLUMNS else 10 + n_columns / 3)


def best_plan(points: Points, algorithm: str, executor: Executor) -> Plan:
    """Build what should answer many queries soonest, within what `algorithm` asks for."""
    plan, geometry, spacing = first_plan(points), points.geometry, np.inf
    methods: list[type] = [Screen, Sweep] if algorithm == "brute" else [Tree]
    if algorithm == "auto":
        visits: float = min(plan.n_rows, _VISITS_IN_FEW_COLUMNS)
        if plan.n_columns > _FEW_COLUMNS:
            methods.append(Screen)
            is_probed = plan.n_rows >= _PROBE_FROM
            visits, spacing = _probe(points) if is_probed else (plan.most_visits(0), spacing)
        if geometry.embed is None:  # a sweep would make the points anew each time
            methods.append(Sweep)
        plan = plan._replace(visits=visits)
        methods.sort(key=lambda each: plan.cost(each, visits if each is Tree else plan.n_rows))

    if methods[0] is Screen:
        if geometry.is_euclidean and (screen := _screen(points, spacing, executor)):
            return plan._replace(finder=screen)
        del methods[0]
    if methods[0] is Sweep:
        return plan
    tree = Tree(points.whole(executor), points.chosen, geometry.fold, geometry.slack, executor)
    return plan._replace(finder=tree)


def _probe(points: Points) -> tuple[float, float]:
    """Return about how many rows the tree looks at, and the score between close rows of a sample.

    A tree of the sample is searched, and its visits are assumed to grow as a power of its size.
    """
    n_rows, geometry = len(points.chosen), points.geometry
    size = min(max(n_rows // 32, 1024), 4096)
    sample = points.sample(size + _PROBE_QUERIES)
    is_query = np.zeros(len(sample), bool)
    is_query[:: -(-len(sample) // _PROBE_QUERIES)] = True
    numbers = np.flatnonzero(~is_query).astype(np.int32)
    tree = Tree(sample, numbers, geometry.fold, geometry.slack, Executor(1))
    leaves, scores = tree.probe(as_dense(sample[is_query]))
    visits = leaves * WIDTH * (n_rows / size) ** math.log(leaves, size / WIDTH)
    return visits, np.sort(scores)[len(scores) // 4]


def _screen(points: Points, spacing: float, executor: Executor) -> Screen | None:
    """Return a screen, unless it could not tell apart rows at the squared distance `spacing`."""
    n_columns = points.rows.shape[1]
    sample = points.sample(min(max(2**13 // n_columns, 32), 256, 32 + len(points.chosen) // 32))
    grid = fit_byte_grid(sample, points.rows) if points.geometry.embed is None else None
    if grid is not None and (screen := Screen(points, grid, executor)).is_exact:
        return screen
    grid = fit_grid(sample)
    if grid is None or 0 < spacing < 16 * n_columns / grid.scale**2:
        return None
    return Screen(points, grid, executor)
