"""Writes a fitted tree as a SQL query."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from skmini.tree._export.conditions import Condition
from skmini.tree._export.formatting import Formatter
from skmini.tree._export.sql_conditions import ColumnWriter, Dialect

_ALIAS = "t"  # SQLite reads an unknown quoted name as text, unless the name has a table's before it


def to_sql(formatter: Formatter, table: Sequence[str], dialect: str, class_: int | None) -> str:
    """Return a SELECT of a table's columns, `prediction`, `probability` and `leaf`.

    The probability is that of `class_`, or else of the prediction. Each of the three is a CASE of
    its own: a subquery would confuse them with any columns of those names that the table has.
    """
    sql, nodes = Dialect(dialect), np.arange(len(formatter.ids))
    classes = formatter.predict(nodes)
    chosen = classes if class_ is None else np.full_like(classes, class_)
    is_text = any(isinstance(name, str) for name in formatter.class_names)  # a column has one type
    labels = [sql.literal(str(name) if is_text else name) for name in formatter.class_names]
    cases = _Cases(formatter, sql)
    columns = {
        "prediction": cases.write([labels[at] for at in classes.tolist()]),
        "probability": sql.cast(
            cases.write(list(map(repr, formatter.probability(nodes, chosen).tolist()))), "double"
        ),
        "leaf": cases.write(list(map(str, formatter.ids.tolist()))),
    }
    selected = "".join(f",\n  {value} AS {name}" for name, value in columns.items())
    return f"SELECT\n  {_ALIAS}.*{selected}\nFROM {'.'.join(map(sql.name, table))} {_ALIAS}"


class _Cases:
    """Writes the CASE that gives each row the value of the node in which it ends.

    A node's largest branch carries on in its parent's CASE, once the other rows are dealt with.
    So CASEs nest at most log2(nodes) deep: databases limit their depth, and trees have no limit.
    """

    def __init__(self, formatter: Formatter, sql: Dialect) -> None:
        @cache
        def writer(column: int) -> ColumnWriter:
            cell = f"{_ALIAS}.{sql.name(str(formatter.feature_names[column]))}"
            return ColumnWriter(cell, formatter.features[column], sql)

        @cache
        def write(condition: Condition, may_be_missing: bool) -> str:
            return writer(condition.column).write(condition, may_be_missing)

        self._end = formatter.tree.end.tolist()
        # For each inner node: its tests, each with the node that it leads to, and the last branch.
        self._splits: dict[int, tuple[list[tuple[str, int]], int]] = {}
        inner = np.flatnonzero(~formatter.is_leaf)
        for node, path in zip(inner.tolist(), formatter.paths(inner), strict=True):
            self._splits[node] = self._split(formatter, node, path, write)

    def write(self, values: list[str]) -> str:
        """Return an expression, given each node's value."""
        changes = np.append(0, np.not_equal(values[1:], values[:-1]).cumsum())
        is_constant = (changes == changes[np.subtract(self._end, 1)]).tolist()

        def lines(node: int, indent: str) -> Iterator[str]:
            yield "CASE"
            while not is_constant[node]:
                tests, last = self._splits[node]
                for test, child in tests:
                    is_end = child == node or is_constant[child]
                    yield f"\n{indent}  WHEN {test} THEN "
                    yield from [values[child]] if is_end else lines(child, indent + "  ")
                node = last
            yield f"\n{indent}  ELSE {values[node]}\n{indent}END"

        return values[0] if is_constant[0] else "".join(lines(0, "  "))

    def _split(
        self, formatter: Formatter, node: int, path: dict[int, Any], write: Callable[..., str]
    ) -> tuple[list[tuple[str, int]], int]:
        *children, last = sorted(formatter.tree.children(node), key=lambda at: self._end[at] - at)
        earlier, tests = path.get(formatter.conditions[last].column), []
        may_be_missing = earlier is None or earlier.has_missing
        if unmatched := formatter.unmatched(node, path):
            tests.append((write(unmatched, may_be_missing), node))
            may_be_missing = may_be_missing and not unmatched.has_missing
        tests += [(write(formatter.conditions[at], may_be_missing), at) for at in children]
        return tests, last
