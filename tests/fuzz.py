"""Makes seeded edits to saved states and to fitted models, and then uses the result.

An edited model may raise any Python error or give any answer. It must not crash or hang, nor read
out of bounds, which NUMBA_BOUNDSCHECK=1 reveals. For a long run:

    python -m tests.fuzz 3000 [PATTERN]
"""

import copy
import faulthandler
import re
import resource
import subprocess
import sys
import warnings

import numpy as np
from scipy import sparse

from tests.processes import ROOT
from tests.samples import MODELS

SECONDS_PER_EDIT = 120  # long enough to compile for an edited parameter
ODD_NUMBERS = [0, 1, -1, -2, 2, 255, 10**6, 2**31 - 1, -(2**31), 2**62, 0.5, np.nan, np.inf]


def places(container, path=""):
    """Yield the path, container and key of everything inside, sparse matrices' arrays too."""
    keys = container if isinstance(container, dict) else range(min(len(container), 4))
    for key in keys:
        if type(container[key]) is tuple:
            container[key] = list(container[key])
        value = container[key]
        yield f"{path}/{key}", container, key
        if type(value) in (dict, list) or sparse.issparse(value):
            yield from places(vars(value) if sparse.issparse(value) else value, f"{path}/{key}")


def pick(rng, options):
    return options[rng.integers(len(options))]


def overwrite(array, rng):
    """Return the array with one cell changed in place."""
    if array.dtype.names:
        overwrite(array[pick(rng, array.dtype.names)], rng)
        return array
    value = pick(rng, [*ODD_NUMBERS, len(array), *rng.permutation(array.ravel())[:6]])
    array.flat[rng.integers(array.size)] = np.array(value).astype(array.dtype)
    return array


ARRAY_EDITS = {
    **{f"overwrite a cell {n}": overwrite for n in range(8)},
    "cut short": lambda array, rng: array[: rng.integers(len(array))],
    "drop the first": lambda array, rng: array[1:],
    "drop a column": lambda array, rng: array[..., :-1],
    "double": lambda array, rng: np.concatenate([array, array]),
    "reverse": lambda array, rng: array[::-1],
    "shuffle": lambda array, rng: rng.permutation(array),
    "add a dimension": lambda array, rng: array[:, None],
    "fill": lambda array, rng: np.full_like(array, pick(rng, ODD_NUMBERS)),
    "cast": lambda array, rng: array.astype(pick(rng, ["i1", "u8", "f4", "?", "O", ">i4"])),
}


def edit(attributes, rng):
    """Change one value among a model's attributes, and return what was done."""
    while True:
        options = list(places(attributes))
        arrays = [place for place in options if isinstance(place[1][place[2]], np.ndarray)]
        path, container, key = pick(rng, arrays if arrays and rng.random() < 0.7 else options)
        value, name = container[key], pick(rng, list(ARRAY_EDITS))
        try:
            if isinstance(value, np.ndarray):
                new = ARRAY_EDITS[name](value, rng)
            elif sparse.issparse(value):
                name, new = "slice", pick(rng, [value[:-2], value[:, :-2], value.T, value.tocoo()])
            elif isinstance(value, list) and rng.random() < 0.7:
                name, new = "resize", pick(rng, [value[:-1], value * 2, value[::-1]])
            else:
                new = pick(rng, [*ODD_NUMBERS, None, "text", True, []])
                name = f"set to {new!r}"
        except (ValueError, TypeError, OverflowError, IndexError):  # read-only, say, or empty
            continue
        container[key] = new
        return f"{path}: {name}"


def attempt(call):
    try:
        call()
    except Exception as error:
        if str(error) == "index is out of bounds":  # Numba's words, and not NumPy's
            raise
        return False
    return True


def try_edit(case, saved, seed):
    """Make one edit: to the saved state for an even seed, else to the public attributes."""
    rng = np.random.default_rng(seed)
    model = copy.deepcopy(saved)
    if seed % 2:
        public = {name: value for name, value in vars(model).items() if name[0] != "_"}
        print(seed, "live", edit(public, rng), flush=True)
        for name, value in public.items():
            attempt(lambda name=name, value=value: setattr(model, name, value))
    else:
        state, model = copy.deepcopy(model.__getstate__()), object.__new__(type(model))
        print(seed, "saved", edit(state, rng), flush=True)
        if not attempt(lambda: model.__setstate__(state)):
            return
    for use in case.uses():
        attempt(lambda use=use: use(model))


def work(name, start, stop):
    warnings.simplefilter("ignore")
    if sys.platform == "linux":  # an edited size must not take the machine's memory
        resource.setrlimit(resource.RLIMIT_DATA, (8 << 30, 8 << 30))
    saved = MODELS[name].fitted()
    for seed in range(start, stop):
        faulthandler.dump_traceback_later(SECONDS_PER_EDIT, exit=True)
        try_edit(MODELS[name], saved, seed)


def find_faults(name, n_edits, most=5):
    """Return a description of each edit that ended its process."""
    faults, start = [], 0
    while start < n_edits and len(faults) < most:
        code = f"from tests.fuzz import work; work({name!r}, {start}, {n_edits})"
        command = [sys.executable, "-X", "faulthandler", "-c", code]
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        if not result.returncode:
            break
        last = result.stdout.splitlines()[-1] if result.stdout else f"{n_edits} before any edit"
        faults.append(f"{name}, edit {last}, exit {result.returncode}\n{result.stderr[-1500:]}")
        start = int(last.split()[0]) + 1
    return faults


if __name__ == "__main__":
    names = [name for name in MODELS if re.search("".join(sys.argv[2:]), name)]
    found = [fault for name in names for fault in find_faults(name, int(sys.argv[1]))]
    print(*found, f"{len(found)} faults in {len(names)} models", sep="\n")
    sys.exit(bool(found))
