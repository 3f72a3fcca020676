"""Writes a condition as SQL that reads a cell as `Feature.encode` does."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from datetime import UTC
from functools import cache
from typing import Any

import numpy as np
import sqlglot
from sqlglot import exp

from skmini._core.data.cells import PLACEHOLDERS, SPACES, to_microseconds, to_text
from skmini._core.data.columns import Column
from skmini._core.data.features import TIME_KINDS, Feature
from skmini.tree._export.conditions import Categories, Condition, Interval, first_time_above

_BOOLEANS = {True: ["true", "1", "1.0"], False: ["false", "0", "0.0"]}
_DOTTED_I = "\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}"  # the one letter whose lower case is two


class Dialect:
    """Quotes names and values, and writes the expressions in which databases differ."""

    def __init__(self, name: str) -> None:
        dialect = sqlglot.Dialect.get_or_raise("postgres" if name == "postgresql" else name)
        self._generator, self.title = dialect.generator(), type(dialect).__name__
        self.is_sqlite = self.title == "SQLite"
        self.has_postgres_functions = self.title in ("Postgres", "DuckDB")

    def name(self, name: str) -> str:
        """Return a quoted identifier."""
        return self._write(exp.to_identifier(name, quoted=True))

    def literal(self, value: Any) -> str:
        """Return a constant. A float is read back as exactly that float."""
        if not isinstance(value, float):
            return self._write(exp.convert(value))
        if math.isinf(value):
            sign = "-" * (value < 0)
            return f"{sign}9e999" if self.is_sqlite else self.cast(f"'{sign}Infinity'", "double")
        text = repr(value)
        if re.fullmatch(r"-?\d{1,11}\.\d{1,4}", text):
            return text.removesuffix(".0")
        if not self.is_sqlite:
            return text if "e" in text else f"{text}e0"  # which is no DECIMAL
        # SQLite may misread the last bit of a long decimal, but scales by powers of two exactly.
        fraction, exponent = math.frexp(value)
        n_whole, rest = divmod(abs(exponent - 53), 62)
        sign = " * " if exponent > 53 else " / "
        factors = [f"CAST({int(fraction * 2**53)} AS REAL)", 2**rest, *[2**62] * n_whole]
        return f"({sign.join(map(str, factors))} /* {text} */)"

    def cast(self, value: str, to: str) -> str:
        """Return a conversion to one of sqlglot's types."""
        return self._write(exp.cast(exp.var("_cell_"), to)).replace("_cell_", value)

    def trim(self, text: str) -> str:
        """Return text without the spaces around it."""
        codes = [ord(char) for char in SPACES]
        if self.is_sqlite:
            return f"TRIM({text}, CHAR({', '.join(map(str, codes))}))"
        if self.has_postgres_functions:
            return f"TRIM({text}, {' || '.join(f'CHR({code})' for code in codes)})"
        return f"TRIM({text})"

    def is_in(self, value: str, constants: Iterable[Any]) -> str:
        """Return a test of whether a value is one of some constants."""
        return f"{value} IN ({', '.join(map(self.literal, constants))})"

    def any_of(self, tests: list[str]) -> str:
        """Return tests joined by OR, in halves, since the depth of an expression is limited."""
        if len(tests) > 8:
            tests = [self.any_of(tests[::2]), self.any_of(tests[1::2])]
        return tests[0] if len(tests) == 1 else f"({' OR '.join(tests) or '1 = 0'})"

    def _write(self, expression: Any) -> str:
        if "\0" in (text := self._generator.generate(expression)):
            raise ValueError(f"SQL cannot hold the null character in {text!r}.")
        return text


class ColumnWriter:
    """Writes the conditions on one column. None of them is ever NULL."""

    def __init__(self, cell: str, feature: Feature, sql: Dialect) -> None:
        self._cell, self._feature, self._sql = cell, feature, sql
        self._raw = sql.cast(cell, "text")
        self._text = f"COALESCE({sql.trim(self._raw)}, '')"
        # As text, NaN is a placeholder too. As a number, some databases put it above all others.
        self._is_missing = sql.is_in(f"LOWER({self._text})", sorted(PLACEHOLDERS))
        self._levels = [] if feature.levels is None else feature.levels.tolist()
        self._texts = list(map(to_text, self._levels))
        self._n_with_text, self._n_with_key = Counter(self._texts), Counter(map(_key, self._texts))
        self._is_text = any(isinstance(level, str) for level in self._levels)
        self._is_ascii = all(text.isascii() for text in self._texts)

    def write(self, condition: Condition, may_be_missing: bool) -> str:
        """Return a test. `may_be_missing` tells whether missing cells can still reach it."""
        if isinstance(condition, Interval) and self._feature.kind == "ordered":
            condition = condition.to_levels(self._feature, with_unseen=True)
        if isinstance(condition, Categories):
            is_negated = condition.is_negated
            test = self._is_among(list(condition.codes), condition.has_missing != is_negated)
            return f"NOT ({test})" if is_negated else test
        _, low, high, has_missing = condition
        if low == math.inf or (low, high) == (-math.inf, math.inf):
            return self._is_missing if low == math.inf else f"NOT ({self._is_missing})"
        test = self._compare(high, False) if low == -math.inf else self._compare(low, True)
        return self._unless_missing(test, has_missing) if may_be_missing else test

    def _unless_missing(self, test: str, if_missing: bool) -> str:
        # Only CASE is sure not to convert a placeholder: AND and OR may run either side first.
        return f"CASE WHEN {self._is_missing} THEN {if_missing:d} WHEN {test} THEN 1 ELSE 0 END = 1"

    def _number(self) -> str:
        value = self._cell
        if self._feature.from_text:
            value = self._text
            if self._sql.is_sqlite:  # whose text of a float has too few digits
                value = f"CASE TYPEOF({self._cell}) WHEN 'text' THEN {value} ELSE {self._cell} END"
        return self._sql.cast(value, "double")

    def _compare(self, threshold: float, is_above: bool) -> str:
        sql, kind = self._sql, self._feature.kind
        if kind not in TIME_KINDS:
            return f"{self._number()} {'>' if is_above else '<='} {sql.literal(threshold)}"
        first, sign = first_time_above(threshold, self._feature), ">=" if is_above else "<"
        if kind == "duration":
            if not sql.has_postgres_functions:
                raise ValueError(
                    f"The tree tests the durations in {self._cell}, which can be exported only to "
                    "DuckDB and PostgreSQL. Fit it on a number instead, such as the seconds."
                )
            span = f"{first.days} days {first.seconds}.{first.microseconds:06} seconds"
            return f"{self._cell} {sign} CAST('{span}' AS INTERVAL)"
        if sql.is_sqlite:
            microseconds = to_microseconds(first, "time" if kind == "time" else "datetime")
            return f"{self._sqlite_microseconds()} {sign} {microseconds} /* {first} */"
        to = "time" if kind == "time" else "timestamp"
        if self._feature.time_zone:
            first, to = first.astimezone(UTC), "timestamptz"
        value = self._text if self._feature.from_text else self._cell
        return f"{sql.cast(value, to)} {sign} {sql.cast(sql.literal(str(first)), to)}"

    def _sqlite_microseconds(self) -> str:
        """Return ISO 8601 text as a number. SQLite's own functions would round to milliseconds."""
        text = self._text if self._feature.kind != "time" else f"'1970-01-01 ' || {self._text}"
        rest = f"SUBSTR({text}, 20)"
        seconds = f"STRFTIME('%s', SUBSTR({text}, 1, 19) || LTRIM({rest}, '.0123456789'))"
        fraction = f"CAST(ROUND(CAST(SUBSTR('0' || {rest}, 1, 8) AS REAL) * 1e6) AS INTEGER)"
        return f"{seconds} * 1000000 + {fraction}"

    def _is_among(self, codes: list[int], or_missing: bool) -> str:
        sql, levels = self._sql, [self._levels[code] for code in codes]
        if self._is_text:
            return sql.any_of(self._text_tests(codes, or_missing))
        if not levels:
            return self._is_missing if or_missing else "1 = 0"
        if isinstance(levels[0], bool):
            words = [word for level in levels for word in _BOOLEANS[level]]
            return sql.is_in(f"LOWER({self._text})", words + sorted(PLACEHOLDERS) * or_missing)
        if any(type(level) is int and abs(level) >= 2**53 for level in self._levels):
            test = sql.is_in(self._text, map(to_text, levels))  # floats would confuse such ids
        else:
            test = sql.is_in(self._number(), self._spellings(codes))
        return self._unless_missing(test, or_missing)

    def _spellings(self, codes: list[int]) -> list[float]:
        """Return numeric categories, with what they become on their way to or from float32."""
        exact = np.array([self._levels[code] for code in codes], np.float64)
        with np.errstate(over="ignore"):
            single = exact.astype(np.float32)
        found = np.unique(np.concatenate([exact, single, single.astype(str).astype(np.float64)]))
        return found[np.isin(self._feature.encode(Column("", found)), codes)].tolist()

    def _text_tests(self, codes: list[int], or_missing: bool) -> list[str]:
        """Compare each category as leniently as still tells it from the others."""
        sql, raw, trimmed, keys = self._sql, [], [], []
        for code in codes:
            text = self._texts[code]
            if not text or self._n_with_text[text] > 1:  # only models of format 1 have these
                raw.append(self._levels[code])
            elif self._n_with_key[_key(text)] > 1:
                trimmed.append(text)
            else:
                keys.append(text)
        tests = [sql.is_in(self._text, trimmed)] if trimmed else []
        if raw:
            tests.append(f"({self._cell} IS NOT NULL AND {sql.is_in(self._raw, raw)})")
        if or_missing and self._n_with_text[""]:
            blanks = [level for level in self._levels if not to_text(level)]
            is_blank = f"{self._text} = '' AND NOT ({sql.is_in(self._raw, blanks)})"
            tests.append(f"({self._cell} IS NULL OR {is_blank})")
        elif or_missing and sql.title == "Oracle":  # where empty text is NULL
            tests.append(f"{self._text} IS NULL")
        elif or_missing:
            keys.append("")
        return tests + (self._match_any_case(keys) if keys else [])

    def _match_any_case(self, texts: list[str]) -> list[str]:
        """Return tests that spell out the letters, where LOWER would depend on the database."""
        sql, value = self._sql, self._text
        if self._is_ascii:
            return [sql.is_in(f"LOWER({value})", map(_key, texts))]
        if not (sql.is_sqlite or sql.has_postgres_functions):
            return [f"LOWER({value}) IN ({', '.join(f'LOWER({sql.literal(t)})' for t in texts)})"]
        keys = list(map(_key, texts))
        if any(_DOTTED_I.lower() in key for key in keys):
            value = f"REPLACE({value}, '{_DOTTED_I}', '{_DOTTED_I.lower()}')"
        capitals = {char: _capitals().get(char, "") for char in sorted(set("".join(keys)))}
        if sql.has_postgres_functions:
            old = sql.literal("".join(capitals.values()))
            new = sql.literal("".join(char * len(others) for char, others in capitals.items()))
            return [sql.is_in(f"TRANSLATE({value}, {old}, {new})", keys)]
        choices = {
            ord(char): f"[{char}{others}]"
            for char, others in capitals.items()
            if others or char in "*?["
        }
        plain = [key for key in keys if key.isascii()]
        return [sql.is_in(f"LOWER({value})", plain)] * bool(plain) + [
            f"{value} GLOB {sql.literal(key.translate(choices))}"
            for key in keys
            if not key.isascii()
        ]


def _key(text: str) -> str:
    """Return text in lower case, letter by letter: the same wherever a sigma stands in a word."""
    return text.lower().replace("ς", "σ")


@cache
def _capitals() -> dict[str, str]:
    """Return the other characters that have each character as their key."""
    capitals: dict[str, str] = {}
    for char in map(chr, range(0x1F000)):  # no later one has a case
        if (key := _key(char)) != char:
            capitals[key] = capitals.get(key, "") + char
    return capitals
