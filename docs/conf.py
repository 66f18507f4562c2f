"""The manual as a site. `make docs` builds it."""

from importlib.metadata import version as installed

project = "covertly"
author = copyright = "The covertly developers"
release = installed("covertly")

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs", "docs/*.md", "notebooks", "notebooks/*.*"]
html_theme = "furo"
html_title = "covertly"

nb_execution_mode = "off"  # they are committed with their outputs
myst_heading_anchors = 3

default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
