"""Writes single names, values and conditions as text."""

import json
import math
import re
from datetime import time, timedelta
from functools import lru_cache
from typing import Any

from skmini._core.data.features import TIME_KINDS, Feature
from skmini.tree._export.conditions import Condition, Interval, first_time_above

# Text that could be taken for part of a list, or of a rule, is shown in double quotes.
_AMBIGUOUS_IN_LIST = re.compile(r'^$|^\s|\s$|["\\]|,(\s|$)|^missing$')
_AMBIGUOUS_IN_RULE = re.compile(
    r'^$|^\s|\s$|[",{}\\]|:(\s|$)|^missing$|(^|\s)(and|or|then|is|in|has|[<>=]=?)(\s|$)'
)
_NUMERAL = re.compile(r"[-+.]?\d[-+.:/\de]*")


@lru_cache(maxsize=1024, typed=True)
def quote(value: Any, in_rule: bool = True) -> str:
    """Return a name or value on one line, in quotes if it could be misread without them."""
    text, ambiguous = str(value), _AMBIGUOUS_IN_RULE if in_rule else _AMBIGUOUS_IN_LIST
    if text.isprintable() and not ambiguous.search(text):
        return text
    escaped = json.dumps(text, ensure_ascii=False)
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in escaped)


@lru_cache(maxsize=1024)
def introduce(noun: str, name: str) -> str:
    """Return a name, after a noun such as "column" if it would read as a number or a date."""
    return f"{noun} {name}" if _NUMERAL.fullmatch(name) else name


def format_condition(name: Any, feature: Feature, condition: Condition) -> str:
    """Return a condition in words that select exactly its rows."""
    name = introduce("column", quote(name))
    if isinstance(condition, Interval) and feature.kind == "ordered":
        condition = condition.to_levels(feature, with_unseen=True)
    if isinstance(condition, Interval):
        if condition.low == math.inf:
            return f"{name} is missing"
        text = _format_interval(name, feature, condition.low, condition.high)
    elif condition.codes:
        listed = ", ".join(map(quote, condition.look_up(feature)))
        if condition.is_negated:
            text = f"{name} not in {{{listed}}}"
        else:
            text = f"{name} = {listed}" if len(condition.codes) == 1 else f"{name} in {{{listed}}}"
    else:
        return f"{name} is {'not ' * condition.is_negated}missing"
    return f"{text} or missing" if condition.has_missing else text


def _format_interval(name: str, feature: Feature, low: float, high: float) -> str:
    # Times are cut just below a round one, so their intervals include the lower end.
    above, after, below = (">=", "<=", "<") if feature.kind in TIME_KINDS else (">", "<", "<=")
    if high == math.inf:
        return f"{name} is not missing" if low == -high else f"{name} {above} {bound(low, feature)}"
    text = f"{name} {below} {bound(high, feature)}"
    return text if low == -math.inf else f"{bound(low, feature)} {after} {text}"


def bound(threshold: float, feature: Feature) -> str:
    """Return a threshold with all its digits, or the first time above it without idle zeros."""
    if feature.kind not in TIME_KINDS:
        return repr(threshold).removesuffix(".0")
    value = first_time_above(threshold, feature)
    if isinstance(value, timedelta):
        text = str(abs(value)).removesuffix(", 0:00:00").replace(",", "")
        return f"-{text}" if value.days < 0 else text
    digits = "auto" if value.second or value.microsecond else "minutes"
    if isinstance(value, time):
        return value.isoformat(digits)
    text = value.isoformat(" ", digits)
    return text.removesuffix(" 00:00")


@lru_cache(maxsize=1024)
def amount(rows: float) -> str:
    """Return a number of rows, which weights can make fractional."""
    return f"{rows:,.2f}".rstrip("0").rstrip(".") if rows >= 1 else f"{rows:.2g}"


@lru_cache(maxsize=1024)
def percent(share: float) -> str:
    """Return a share, as 0% or 100% only if it is."""
    shown = share if share in (0, 1) else min(max(share, 0.001), 0.999)
    return f"{shown:.1%}".replace(".0%", "%")
