"""NearestNeighbors and KNeighborsTransformer, beside their twins and inside other estimators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors as theirs
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE, Isomap
from sklearn.pipeline import make_pipeline

from skmini import KNeighborsTransformer, KNNRegressor, NearestNeighbors
from tests.neighbors.data import make
from tests.reference import neighbors as reference

X, y, queries = make("normal", 80, 4)
SETTINGS = [
    {},
    {"p": 1},
    {"p": 3},
    {"metric": "cosine"},
    {"metric": "braycurtis"},
    {"metric": "nan_euclidean"},
    {"metric": "mahalanobis", "metric_params": {"VI": np.diag([1.0, 2, 3, 4])}},
    {"metric": lambda a, b: abs(a - b).max()},
]


def assert_same_graph(actual, expected):
    assert type(actual) is type(expected)
    assert actual.shape == expected.shape
    assert_array_equal(actual.indptr, expected.indptr)
    assert_array_equal(actual.indices, expected.indices)
    assert_allclose(actual.data, expected.data, atol=1e-7)


@pytest.mark.parametrize(
    ("ours", "twin"),
    [
        (NearestNeighbors, theirs.NearestNeighbors),
        (KNeighborsTransformer, theirs.KNeighborsTransformer),
        (KNNRegressor, theirs.KNeighborsRegressor),
    ],
)
def test_parameters_and_public_names_are_the_twins(ours, twin):
    assert ours().get_params() == {**twin().get_params(), "verbose": False}
    public = {name for name in dir(twin().fit(X, y)) if name[0] != "_"}
    assert public - {"radius", "weights"} <= set(dir(ours().fit(X, y)))


def assert_like_twin(settings, fitted, asked):
    ours, twin = (
        new(**settings).fit(fitted) for new in (NearestNeighbors, theirs.NearestNeighbors)
    )
    radius = 1.0001 * np.median(twin.kneighbors()[0][:, 1])
    for each in (asked, None):
        assert_allclose(ours.kneighbors(each), twin.kneighbors(each), atol=1e-7)
        assert_same_graph(*(model.kneighbors_graph(each, 3, "distance") for model in (ours, twin)))
        graphs = (m.radius_neighbors_graph(each, radius, "distance", True) for m in (ours, twin))
        assert_same_graph(*graphs)
        graphs = (m.radius_neighbors_graph(each, radius).sorted_indices() for m in (ours, twin))
        assert_same_graph(*graphs)


@pytest.mark.parametrize("settings", SETTINGS, ids=lambda each: str(each)[:25])
def test_equals_its_twin(settings):
    assert_like_twin(settings, abs(X), abs(queries))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_sparse_rows(metric):
    assert_like_twin({"metric": metric}, sparse.csr_array(X), sparse.csr_array(queries))


def test_precomputed_distances():
    assert_like_twin({"metric": "precomputed"}, cdist(X, X), cdist(queries, X))
    assert not hasattr(NearestNeighbors(metric="precomputed"), "partial_fit")


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.usefixtures("either_grouping")
@pytest.mark.parametrize("radius", [0, 1, np.inf])
def test_a_radius_includes_its_edge_and_rows_come_in_order(radius, container):
    rows, _, asked = make("ties", 49, 2, 4)
    asked[-1] = 9
    model = NearestNeighbors(radius=radius).fit(container(rows))
    for each, matrix in [(asked, reference.distances(asked, rows)), (None, cdist(rows[:9], rows))]:
        plain, by_distance = (model.radius_neighbors(each, sort_results=s) for s in (False, True))
        only_rows = model.radius_neighbors(each, return_distance=False)
        for at, distances in enumerate(matrix):
            near = np.flatnonzero(distances <= radius)
            near = near[near != at] if each is None else near
            assert_array_equal(only_rows[at], near)
            assert_array_equal([plain[0][at], plain[1][at]], [distances[near], near])
            near = near[distances[near].argsort(kind="stable")]
            assert_array_equal([by_distance[0][at], by_distance[1][at]], [distances[near], near])


@pytest.mark.compiled
def test_a_radius_graph_of_queries_that_are_searched_out_of_order():
    rows, _, asked = make("normal", 70_000, 2, 5000)
    models = (new(radius=0.01).fit(rows) for new in (NearestNeighbors, theirs.NearestNeighbors))
    assert_same_graph(*(m.radius_neighbors_graph(asked, None, "distance", True) for m in models))


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_the_transformer_equals_its_twin(mode):
    ours, twin = (new(mode=mode) for new in (KNeighborsTransformer, theirs.KNeighborsTransformer))
    assert_same_graph(ours.fit_transform(X), twin.fit_transform(X))
    assert_same_graph(ours.transform(queries), twin.transform(queries))
    assert_array_equal(ours.get_feature_names_out(), twin.get_feature_names_out())
    assert len(ours.partial_fit(queries).forget(0).get_feature_names_out()) == 91


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: NearestNeighbors(radius=-1).fit(X), "radius"),
        (lambda: NearestNeighbors().fit(X).radius_neighbors(X, np.nan), "radius"),
        (lambda: NearestNeighbors().fit(X).radius_neighbors_graph(mode="x"), "mode"),
        (lambda: KNeighborsTransformer(mode="x").fit(X), "mode"),
        (lambda: KNeighborsTransformer(n_neighbors=80).fit_transform(X), "Lower n_neighbors"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("last", "method"),
    [
        (DBSCAN(1.0, min_samples=3, metric="precomputed"), "fit_predict"),
        (Isomap(n_neighbors=8, metric="precomputed", eigen_solver="dense"), "fit_transform"),
        (theirs.LocalOutlierFactor(10, metric="precomputed"), "fit_predict"),
        (
            TSNE(perplexity=5, metric="precomputed", init="random", max_iter=250, random_state=0),
            "fit_transform",
        ),
    ],
    ids=lambda each: type(each).__name__,
)
@pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning")
def test_in_pipelines(last, method):
    rows = np.rint(X * 1024)[:60] / 1024  # whose distances any formula gives to the bit
    ours, twin = (
        getattr(make_pipeline(new(n_neighbors=20), last), method)(rows)
        for new in (KNeighborsTransformer, theirs.KNeighborsTransformer)
    )
    assert len(np.unique(twin)) > 1
    assert_allclose(ours, twin, atol=1e-6)


def test_in_imbalanced_learn():
    pytest.importorskip("imblearn")
    from imblearn.over_sampling import SMOTE
    from imblearn.under_sampling import EditedNearestNeighbours

    labels = X[:, 0] > 0.7
    for sampler in (
        lambda search: SMOTE(k_neighbors=search(n_neighbors=6), random_state=0),
        lambda search: EditedNearestNeighbours(n_neighbors=search(n_neighbors=4)),
    ):
        ours, twin = (
            sampler(new).fit_resample(X, labels)[0]
            for new in (NearestNeighbors, theirs.NearestNeighbors)
        )
        assert len(ours) != len(X)
        assert_array_equal(ours, twin)
