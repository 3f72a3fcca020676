"""Codes for values, by sorting a set."""


def encode(values, known):
    """Each value's place among the sorted known ones; -1 if missing and -2 if unknown."""
    place = {value: code for code, value in enumerate(sorted({v for v in known if is_present(v)}))}
    return [place.get(value, -2) if is_present(value) else -1 for value in values]


def is_present(value):
    return value is not None and value == value
