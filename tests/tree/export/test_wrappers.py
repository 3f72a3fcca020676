import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from skmini.tree import ID3Classifier, export_dict, export_sql, export_table, export_text

RNG = np.random.default_rng(0)
X = pd.DataFrame({"noise": RNG.integers(2, size=300), "age": RNG.integers(6, size=300)})
Y = np.where(RNG.random(300) < X["age"] / 9, "bad", "good")
TREE = ID3Classifier(pruning=None)
F1 = make_scorer(f1_score, pos_label="bad")


@pytest.mark.parametrize(
    "wrapper",
    [
        FixedThresholdClassifier(TREE, threshold=0.8),
        FixedThresholdClassifier(TREE, threshold=0.2, pos_label="bad"),
        TunedThresholdClassifierCV(TREE, scoring=F1, cv=2),
        TunedThresholdClassifierCV(make_pipeline("passthrough", TREE), cv=2),
        GridSearchCV(FixedThresholdClassifier(TREE), {"threshold": [0.8, 0.9]}, cv=2),
        make_pipeline(FixedThresholdClassifier(TREE, threshold=0.8)),
    ],
    ids=lambda wrapper: type(wrapper).__name__,
)
def test_a_wrappers_decisions_are_shown(wrapper):
    tree, table = ID3Classifier(pruning=None).fit(X, Y), export_table(wrapper.fit(X, Y))
    shown = pd.Series(table["prediction"], table["leaf"])[tree.apply(X)]
    assert shown.tolist() == wrapper.predict(X).tolist() != tree.predict(X).tolist()


def test_a_threshold_around_a_fitted_tree():
    tree = ID3Classifier(pruning=None).fit(X, Y)
    for inner in (tree, FrozenEstimator(tree)):
        table = export_table(FixedThresholdClassifier(inner, threshold=0.0))
        assert set(table["prediction"]) == {"good"}


@pytest.mark.parametrize(
    ("steps", "names"),
    [
        ([FunctionTransformer()], ["noise", "age"]),
        ([SelectKBest(k=1)], ["age"]),
        ([make_column_transformer(("drop", ["noise"]), remainder="passthrough")], ["age"]),
        (
            [
                make_column_transformer((StandardScaler(), [0]), ("passthrough", [1])),
                SelectKBest(k=1),
            ],
            ["age"],
        ),
    ],
)
def test_columns_that_a_pipeline_only_selects_keep_their_names(steps, names):
    pipeline = make_pipeline(*steps, ID3Classifier(pruning=None)).fit(X, Y)
    assert export_dict(pipeline)["features"] == names
    pytest.importorskip("sqlglot")
    assert export_sql(pipeline, "t") == export_sql(pipeline[-1], "t", feature_names=names)


@pytest.mark.parametrize(
    ("step", "name"),
    [
        (StandardScaler(), "age (after StandardScaler)"),
        (StandardScaler().set_output(transform="pandas"), "age (after StandardScaler)"),
        (FunctionTransformer(np.sqrt), "age (after FunctionTransformer)"),
        (OneHotEncoder(), "age_5"),
        (
            make_column_transformer((make_pipeline(SimpleImputer(), StandardScaler()), ["age"])),
            "age (after SimpleImputer, StandardScaler)",
        ),
    ],
)
def test_columns_that_a_pipeline_changes_are_not_shown_as_the_tables_own(step, name):
    search = GridSearchCV(make_pipeline(step, TREE), {}, cv=2).fit(X, Y)
    assert export_dict(search)["features"][-1] == name
    pytest.importorskip("sqlglot")
    with pytest.raises(ValueError, match=r"pipeline computes.*model.best_estimator_\[-1\]"):
        export_sql(search, "t")


def test_words_name_the_features_of_text():
    pipeline = make_pipeline(CountVectorizer(), ID3Classifier()).fit(["win now", "now"], [1, 0])
    assert export_text(pipeline).startswith("win <= 0.5")


def test_what_holds_no_tree_says_what_to_pass():
    with pytest.raises(TypeError, match=r"BaggingClassifier.*pass model\[-1\].estimators_\[0\]"):
        export_text(make_pipeline(BaggingClassifier(TREE, 2)).fit(X, Y))
    with pytest.raises(ValueError, match="refit=True"):
        export_text(GridSearchCV(TREE, {}, cv=2, refit=False).fit(X, Y))
    for unfitted in (GridSearchCV(TREE, {}), TunedThresholdClassifierCV(TREE), ID3Classifier()):
        with pytest.raises(NotFittedError):
            export_text(unfitted)
