import json
import pickle
from datetime import time
from pathlib import Path

import pandas as pd

from skmini.tree import (
    ID3Classifier,
)

ODD_TEXTS = [
    "men's",
    'a"b',
    "<b>",
    "$x$",
    "$\\oops$",
    "晴",
    "two\nlines",
    "&amp;",
    "\\N",
    "\x1b[0m",
]


def odd_model(text):
    return ID3Classifier().fit(pd.DataFrame({text: [text, "plain"]}), [text, "plain"])


def shows(text, shown):
    """Tell whether `shown` is the text itself, or that in JSON's quotes or escapes."""
    return shown in (text, json.dumps(text), json.dumps(text)[1:-1])


def format_1_model(name):
    """Return a tree that an earlier release saved, and rows for it."""
    path = Path(__file__).parents[2] / "saved_models" / "format-1" / name
    rows = json.loads(path.with_suffix(".json").read_text())["X"]
    return pickle.loads(path.with_suffix(".pickle").read_bytes()), rows


def times_table():
    """Return columns of every ordered kind. Each alone tells the first two rows from the others."""
    days = pd.to_datetime(["2024-02-01", "2024-02-29", "2024-03-01", "2024-04-01"])
    sizes = pd.Categorical(["XS", "S", "L", "XL"], ["XS", "S", "M", "L", "XL"], ordered=True)
    return pd.DataFrame(
        {
            "signup": days,
            "written": days.strftime("%Y-%m-%d"),
            "zoned": days.tz_localize("Europe/Paris"),
            "seen": pd.Timestamp("2024-03-01 09:29:57") + pd.to_timedelta(range(4), "s") * 2,
            "opens": [time(8), time(9, 29), time(9, 30), time(11)],
            "wait": pd.to_timedelta([1, 2, 3, 4], "D"),
            "size": sizes,
        }
    )
