"""Sphinx's settings. Build with ``sphinx-build -W docs docs/_build``."""

import tomllib
from pathlib import Path

project = "fusionitr"
release = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"][
    "version"
]

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.mathjax",
    "sphinx.ext.napoleon",
    "sphinx-mathjax-offline",  # so that formulas show without a network
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
templates_path = ["_templates"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_default_options = {  # scikit-learn plants these in every estimator
    "exclude-members": "set_fit_request, set_predict_request, set_predict_proba_request, "
    "set_score_request"
}
napoleon_use_param = False  # types are prose here, and must not be looked up
napoleon_custom_sections = [("Attributes", "params_style")]

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "ignore_pattern": r"(?:^|[/\\])(?!plot_)[^/\\]*$",
    "within_subsection_order": "FileNameSortKey",
    "capture_repr": (),
    "abort_on_example_error": True,
    "min_reported_time": 600,
    "write_computation_times": False,
}

html_theme = "furo"
html_title = "fusionitr"
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["site.css"]
