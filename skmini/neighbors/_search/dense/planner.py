"""Chooses how to search dense rows, from estimates of time that never affect an answer.

Brute force computes every distance, the quantized filter scans the rows as small integers, and
the kd-tree skips whole boxes of them.
"""

import math
from typing import NamedTuple

import numpy as np

from skmini._core.jit.vector import WIDTH
from skmini._core.parallel import Executor
from skmini.neighbors._distances.accumulators import Squares
from skmini.neighbors._search.base import as_dense
from skmini.neighbors._search.dense.cascade import Cascade
from skmini.neighbors._search.dense.kd_tree import KDTree
from skmini.neighbors._search.dense.points import BruteForce, Points
from skmini.neighbors._search.dense.projection import fit_projection, pair_cost, suits_cascade
from skmini.neighbors._search.dense.quantized import QuantizedFilter
from skmini.neighbors._search.dense.quantized_scan import scan_cost
from skmini.neighbors._search.dense.quantizer import Quantizer, fit_byte_quantizer, fit_quantizer

# Nanoseconds for a query, as a + rows looked at * (b + c * columns).
_COSTS = {
    BruteForce: (500, 0.35, 0.03),
    QuantizedFilter: (800, 0.02, scan_cost(1, 1, is_bytes=False)),
    KDTree: (600, 1.0, 0.14),
}
_FEW_COLUMNS = 4  # up to here the tree beats the filter
_VISITS_IN_FEW_COLUMNS = 8 * WIDTH
# With fewer rows than this, a tree would save less over each rival than probing for it costs.
_PROBE_FROM = {BruteForce: 2048, QuantizedFilter: 8192}
_PROBE_QUERIES = 24
_VISITS_PER_PROBED = 3  # a probe looks for one row, and a usual query for several
_VALUES_FOR_CASCADE = 3 << 22  # from here on it is built at once, since no query should wait for it


class Plan(NamedTuple):
    """A way to find candidates, with what it takes to estimate its time."""

    method: BruteForce | QuantizedFilter | KDTree
    n_rows: int
    n_columns: int
    step_cost: int
    visits: float = 0.0  # the rows that the tree looks at for a usual query, if known

    def query_cost(self, k: int) -> float:
        """Return about how many nanoseconds a query takes, erring on the long side."""
        n_rows: float = self.n_rows
        if isinstance(self.method, KDTree):
            n_rows = min(self.most_visits(k), 2 * k * self.visits or np.inf)
        if isinstance(self.method, Cascade):
            return 1000 + 1.25 * scan_cost(n_rows, self.method.projection.n_columns, True)
        return self.cost(type(self.method), n_rows)

    def most_queries(self, k: int) -> int:
        """Return how many queries can be searched at once in a few megabytes."""
        most = self.method.most_queries(k) if isinstance(self.method, QuantizedFilter) else 2**12
        return min(most, 2**16 // k, 2**18 // self.n_columns + 8)

    def cascade_saving(self, k: int) -> float:
        """Return about how many nanoseconds a cascade would save a query, if the rows suit one."""
        if type(self.method) is not QuantizedFilter:
            return 0.0
        scan = scan_cost(self.n_rows, self.n_columns, self.method.quantizer.is_bytes)
        if not suits_cascade(self.n_rows, self.n_columns, scan):
            return 0.0
        return max(scan / 2 - 5 * k * pair_cost(self.n_columns), 0.0)

    def cost(self, method: type, n_rows: float) -> float:
        """Return the nanoseconds that a method takes for a query if it looks at this many rows."""
        per_query, per_row, per_value = _COSTS[method]
        return per_query + n_rows * (per_row + per_value * self.n_columns * self.step_cost)

    def most_visits(self, k: int) -> int:
        """Return how many rows the tree looks at if they fill every dimension evenly."""
        return min(self.n_rows, (k + WIDTH) << min(self.n_columns, 31))


def first_plan(points: Points) -> Plan:
    """Return brute force, which needs nothing built."""
    n_rows, n_columns = len(points.active), points.rows.shape[1]
    return Plan(BruteForce(points), n_rows, n_columns, points.metric.step_cost)


def building_cost(points: Points) -> float:
    """Return about how many nanoseconds `best_plan` takes."""
    n_columns = points.rows.shape[1]
    return 80_000 + len(points.active) * (30 if n_columns <= _FEW_COLUMNS else 10 + n_columns / 3)


def cascade_cost(points: Points) -> float:
    """Return about how many nanoseconds `with_cascade` takes, or infinity if it is too late."""
    n_rows, n_columns = len(points.active), points.rows.shape[1]
    if n_rows * n_columns >= _VALUES_FOR_CASCADE:
        return np.inf  # `best_plan` has tried one
    return n_columns * (3 * n_rows + 90 * min(n_columns, 2 * math.sqrt(n_rows)))


def best_plan(points: Points, algorithm: str, executor: Executor) -> Plan:
    """Return the method, built, that should be quickest among those that `algorithm` allows."""
    plan, metric, spacing = first_plan(points), points.metric, np.inf
    filters: list[type] = [QuantizedFilter] if isinstance(metric.accumulator, Squares) else []
    methods: list[type] = [*filters, BruteForce] if algorithm == "brute" else [KDTree]
    if algorithm == "auto":
        visits: float = min(plan.n_rows, _VISITS_IN_FEW_COLUMNS)
        if plan.n_columns > _FEW_COLUMNS:
            methods += filters
            is_probed = plan.n_rows >= _PROBE_FROM[QuantizedFilter if filters else BruteForce]
            visits, spacing = _probe(points) if is_probed else (plan.most_visits(0), spacing)
        if points.are_kept:  # or else brute force would make them anew each time
            methods.append(BruteForce)
        plan = plan._replace(visits=visits)
        methods.sort(key=lambda each: plan.cost(each, visits if each is KDTree else plan.n_rows))

    if methods[0] is QuantizedFilter:
        if built := _filter(points, spacing, executor):
            return plan._replace(method=built)
        del methods[0]
    if methods[0] is BruteForce:
        return plan
    tree = KDTree(points.whole(executor), points.active, metric.accumulator, executor)
    return plan._replace(method=tree)


def with_cascade(plan: Plan, points: Points, executor: Executor) -> Plan:
    """Return a plan with a cascade in place of its filter, if that would be clearly quicker."""
    assert isinstance(plan.method, QuantizedFilter)
    cascade = _cascade(points, np.inf, plan.method.quantizer.is_bytes, executor)
    return plan._replace(method=cascade or plan.method)


def _probe(points: Points) -> tuple[float, float]:
    """Return about how many rows the tree looks at, and a reduced distance between close rows.

    A tree of the sample is searched, and its visits are assumed to grow as a power of its size:
    in proportion if it visits every leaf, and hardly at all if it visits few.
    """
    n_rows, metric = len(points.active), points.metric
    size = min(max(n_rows // 32, 512), 4096)
    sample = points.sample(size + _PROBE_QUERIES)
    is_query = np.zeros(len(sample), bool)
    is_query[:: -(-len(sample) // _PROBE_QUERIES)] = True
    indices = np.flatnonzero(~is_query).astype(np.int32)
    tree = KDTree(sample, indices, metric.accumulator, Executor(1))
    leaves, rdist = tree.probe(as_dense(sample[is_query]))
    visits = leaves * WIDTH * (n_rows / size) ** math.log(leaves, size / WIDTH) ** 3
    return _VISITS_PER_PROBED * visits, np.sort(rdist)[len(rdist) // 4]


def _filter(points: Points, spacing: float, executor: Executor) -> QuantizedFilter | None:
    """Return a filter, unless it could not tell apart rows at the squared distance `spacing`."""
    sample = _sample(points)
    exact = fit_byte_quantizer(sample, points.rows) if points.metric.transform is None else None
    is_large = cascade_cost(points) == np.inf
    if is_large and (cascade := _cascade(points, spacing, exact is not None, executor)):
        return cascade
    if exact and (built := QuantizedFilter(points, exact, executor)).is_exact:
        return built
    quantizer = _quantizer(sample, spacing)
    return quantizer and QuantizedFilter(points, quantizer, executor)


def _cascade(points: Points, spacing: float, is_bytes: bool, executor: Executor) -> Cascade | None:
    """Return a cascade if it would clearly beat a filter of bytes, or of 16-bit numbers."""
    cost = scan_cost(len(points.active), points.rows.shape[1], is_bytes)
    quantizer = _quantizer(_sample(points), spacing)
    stages = quantizer and fit_projection(points, quantizer, cost)
    return Cascade(points, *stages, executor) if stages else None


def _quantizer(sample: np.ndarray, spacing: float) -> Quantizer | None:
    """Return a 16-bit quantizer, unless it would blur rows at the squared distance `spacing`."""
    quantizer = fit_quantizer(sample)
    is_coarse = quantizer and 0 < spacing < 16 * sample.shape[1] / quantizer.scale**2
    return None if is_coarse else quantizer


def _sample(points: Points) -> np.ndarray:
    """Return enough points to fit a quantizer on."""
    n_rows, n_columns = len(points.active), points.rows.shape[1]
    return points.sample(min(max(2**13 // n_columns, 32), 256, 32 + n_rows // 32))
