"""Builds the manual: `sphinx-build docs build/site`."""

import skmini

project = "skmini"
release = skmini.__version__
copyright = "the skmini maintainers"

extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
html_theme = "furo"
html_title = "skmini"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"
# scikit-learn generates the routing methods, and documents them itself.
ROUTING = [f"set_{method}_request" for method in ("fit", "partial_fit", "score", "split")]
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator",
    "exclude-members": ",".join([*ROUTING, "get_metadata_routing"]),
}
numpydoc_show_class_members = False
smartquotes = False
# Inherited docstrings link to pages of scikit-learn's own manual.
suppress_warnings = ["ref.ref"]
