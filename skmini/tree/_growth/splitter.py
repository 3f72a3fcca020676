"""Opens a node, and searches each of its columns for the best split."""

import numpy as np

from skmini._core.jit import inline, signed, unsigned
from skmini.tree._growth.columns.coarse import REFINED_MISSING, Refiner, keep_threshold, refine
from skmini.tree._growth.columns.histogram import HistogramBuilder, read_histogram
from skmini.tree._growth.columns.sparse import SparseReader, list_sparse_columns, read_with_zeros
from skmini.tree._growth.criterion import (
    Criterion,
    for_node,
    from_terms,
    gain_of_a_bit,
    impurity,
    term,
)
from skmini.tree._growth.records import (
    BINNED,
    NEVER,
    SPARSE,
    UNSORTED,
    Data,
    Items,
    Record,
    Search,
    size_of,
    weight_of,
)
from skmini.tree._growth.splitting.categorical import Branches, search_values
from skmini.tree._growth.splitting.grouping import Groups, search_groups
from skmini.tree._growth.splitting.numeric import count_boundaries, open_bins, search_thresholds
from skmini.tree._growth.splitting.sampling import Sampler, draw_more, sort_column
from skmini.tree._growth.splitting.scoring import inherit_gain, must_pay
from skmini.tree._growth.workspace import Workspace
from skmini.tree._model.tree import LOW_BITS, LOW_MASK, NO_COLUMN

# Rounding moves a term by about 2⁻⁵² of itself. Gains closer than this share of one are equal.
_TIE_TOLERANCE = 2.0**-44


@inline
def open_node(data: Data, work: Workspace, node: Record) -> bool:
    """Count a node's classes, complete its record, and tell whether it may be split."""
    members = data.indices[0, node["start"] : node["stop"]]
    stats, label_of_class, rows, params = work.stats, work.label_of_class, work.rows, data.params

    # Labels number only the classes present, so that no later loop runs over the absent ones.
    n_classes = size = 0
    for position in range(len(members)):
        row = members[position] & LOW_MASK
        label = label_of_class[data.classes[row]]
        if label < 0:
            label = label_of_class[data.classes[row]] = n_classes
            stats[label]["class_"], stats[label]["total"] = data.classes[row], 0
            n_classes += 1
        rows.labels[row] = label
        stats[unsigned(label)]["total"] += weight_of(rows, row)
        size += size_of(rows, row)

    weight = majority = terms = 0
    for label in range(n_classes):
        label_of_class[stats[label]["class_"]] = -1
        weight += stats[label]["total"]
        majority = max(majority, stats[label]["total"])
    criterion = for_node(data.criterion, weight)
    for label in range(n_classes):
        terms += term(criterion, stats[label]["total"])

    node["n_classes"], node["size"], node["weight"] = n_classes, size, weight
    node["majority"], node["scale"], node["column"] = majority, criterion.scale, NO_COLUMN
    node["impurity"], node["gain"] = impurity(criterion, weight, terms), 0.0
    # Each term, of which there are at most two a row, is also cut down to a whole number.
    rounding = _TIE_TOLERANCE * term(criterion, weight) + 4 * len(members)
    node["tolerance"] = from_terms(criterion.kind, rounding, weight)
    if n_classes < 2 or (node["depth"] and weight - majority <= params["min_errors"]):
        return False
    bit = gain_of_a_bit(criterion.kind, node["impurity"] / criterion.scale / weight, n_classes)
    node["bit"] = bit * criterion.scale * params["weight_unit"]
    return size >= params["min_split_size"] and node["depth"] < params["max_depth"]


@inline
def list_candidates(
    work: Workspace, sparse: SparseReader | None, node: Record, params: Record
) -> None:
    """Write the columns that may vary in a node to `work.candidates`.

    What `constant_at` says of this depth or below is about another branch, and is forgotten.
    """
    n_found, constant_at, progress = 0, work.constant_at, work.progress
    for column in range(len(constant_at)):
        may_vary = constant_at[column] >= node["depth"]
        constant_at[column] = NEVER if may_vary else constant_at[column]
        work.candidates[unsigned(n_found)] = column
        n_found += signed(may_vary)
    if sparse is not None:
        n_found += list_sparse_columns(sparse.columns, node, work.candidates[n_found:], work.splits)
    progress["n_candidates"], progress["best_gain"] = (
        n_found,
        0.0 if must_pay(node, params) else -np.inf,
    )
    progress["first"] = progress["last"] = 0
    progress["n_drawn"] = progress["n_varying"] = progress["n_valid"] = 0


@inline
def draw_columns(work: Workspace, sampler: Sampler | None, node: Record, params: Record) -> bool:
    """Make `first:last` the next candidates to search, and tell whether there are any.

    A random draw ends once `max_features` columns vary and one of them has a split.
    """
    progress = work.progress
    first, last = progress["last"], progress["n_candidates"]
    if sampler is not None:
        candidates = work.candidates[:last]
        for index in candidates[progress["first"] : first]:
            progress["n_varying"] += work.splits[index]["varies"]
            progress["n_valid"] += work.splits[index]["is_valid"]
        n_wanted = max(params["max_features"] - progress["n_varying"], progress["n_valid"] == 0)
        last = min(first + n_wanted, last)
        while progress["n_drawn"] < last:
            progress["n_drawn"] = draw_more(
                sampler, candidates, node, progress["n_drawn"], n_wanted
            )
    progress["first"], progress["last"] = first, last
    return first < last


@inline
def search_columns(
    data: Data,
    work: Workspace,
    branches: Branches | None,
    groups: Groups | None,
    refiner: Refiner | None,
    node: Record,
    candidates: np.ndarray,
    is_refining: bool,
) -> None:
    """Write each candidate's best split to `work.splits`. One that cannot win may get none.

    Coarse columns first get rough splits, the best of which rules out most bins when refining.
    """
    params, progress, last_useful = data.params, work.progress, NEVER
    criterion = Criterion(data.criterion.kind, data.criterion.table, node["scale"])
    search = Search(node, work.stats[: node["n_classes"]], criterion, params)
    members = data.indices[0, node["start"] : node["stop"]]
    for index in candidates:
        column, split = data.columns[index], work.splits[index]
        if is_refining and not split["is_rough"]:
            continue
        split["varies"] = split["is_valid"] = split["is_rough"] = 0
        split["gain"] = split["penalty"] = 0.0
        if column["position"] > last_useful:
            continue
        entries, items = read_column(
            data, work, work.builder, work.sparse, work.sampler, index, search
        )
        if entries[0] >> LOW_BITS == entries[-1] >> LOW_BITS and not column["is_coarse"]:
            if index < len(work.constant_at):
                work.constant_at[index] = node["depth"]
            continue

        split["varies"] = 1
        if branches is not None and column["is_category"]:
            split["n_values"] = count_boundaries(entries) + 1
            if groups is not None and split["n_values"] > 2:
                search_groups(search, entries, items, split, branches, groups)
            else:
                search_values(search, entries, items, split, branches)
        else:
            if params["use_penalty"]:
                n_choices = len(members) - 1 if column["is_coarse"] else count_boundaries(entries)
                split["penalty"] = node["bit"] * np.log2(n_choices) if n_choices > 1 else 0.0
            wanted, missing_rank = progress["best_gain"] + split["penalty"], column["missing_rank"]
            if refiner is not None and column["is_coarse"]:
                if not open_bins(search, entries, items, missing_rank, wanted, refiner.is_open):
                    continue
                split["is_rough"] = not is_refining
                if is_refining:
                    slot, builder, missing_rank = column["slot"], work.builder, REFINED_MISSING
                    size = refine(
                        refiner, builder, len(entries), slot, members, work.rows, work.buffer
                    )
                    entries, items = refiner.entries[:size], refiner.items
            search_thresholds(search, entries, items, split, missing_rank, wanted, work.builder)
            if refiner is not None and is_refining and split["is_valid"]:
                keep_threshold(refiner, split)
        if column["is_code"]:  # chance alone can gain about the usual penalty
            split["penalty"] = 1.5 * split["penalty"] + 4 * node["bit"]
        if column["is_id"]:
            split["penalty"] += 4 * node["impurity"] + 64 * node["bit"]  # more than any other's
        split["gain"] -= split["penalty"]
        if must_pay(node, params):
            split["is_valid"] &= split["gain"] > node["tolerance"]

        if params["inherited_rows"]:
            inherit_gain(work.gain_rates[:, index], split, node, params)
        # Threads may overwrite a higher `best_gain`, which costs only time.
        elif split["is_valid"] and not params["is_ratio"] and split["gain"] > progress["best_gain"]:
            progress["best_gain"] = split["gain"]
            if work.sampler is None and split["gain"] >= node["impurity"]:
                last_useful = column["position"]  # those to its right could only draw


@inline
def read_column(
    data: Data,
    work: Workspace,
    builder: HistogramBuilder | None,
    sparse: SparseReader | None,
    sampler: Sampler | None,
    index: int,
    search: Search,
) -> tuple[np.ndarray, Items]:
    """Return a node's entries in one column, in the order of their ranks, and their items."""
    column, start, stop = data.columns[index], search.node["start"], search.node["stop"]
    if builder is not None and column["storage"] == BINNED:
        n_items = read_histogram(builder, data, column, work.rows, search)
        return builder.entries[:n_items], builder.items
    if sparse is not None and column["storage"] == SPARSE:
        n_items = read_with_zeros(sparse, column, work.splits[index], work.rows, search)
        return sparse.entries[:n_items], sparse.items
    if sampler is not None and column["storage"] == UNSORTED:
        sort_column(sampler, column, data.indices[0, start:stop], sampler.entries)
        return sampler.entries[: stop - start], work.rows
    return data.indices[column["slot"], start:stop], work.rows
