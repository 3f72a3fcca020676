"""pandas, polars, pyarrow, matplotlib, Dask and sqlglot are optional."""

import pytest

from tests.processes import run_python


@pytest.mark.compiled
def test_everything_else_works_without_them():
    printed = run_python("""
        import pickle, sys
        from importlib.machinery import PathFinder

        class BareFinder(PathFinder):
            @classmethod
            def find_spec(cls, name, path=None, target=None):
                is_hidden = name in ("pandas", "polars", "pyarrow", "matplotlib", "dask", "sqlglot")
                return None if is_hidden else super().find_spec(name, path, target)

        sys.meta_path[sys.meta_path.index(PathFinder)] = BareFinder
        from skmini import tree
        from tests.samples import CASES, assert_same_answers

        for case in CASES.values():
            model = case.fitted()
            restored = pickle.loads(pickle.dumps(model))
            assert_same_answers(case.answers(restored), case.answers(model))
        model = CASES["id3 mixed"].fitted()
        for export in (tree.export_text, tree.export_rules, tree.export_dict, tree.export_graphviz):
            assert export(model)
        try:
            tree.plot_tree(model)
        except ImportError as error:
            print(error)
    """)
    assert "matplotlib" in printed
