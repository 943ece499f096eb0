"""The manual as a site: python scripts/docs"""

from importlib.metadata import version as installed

from pygments.lexers.special import TextLexer
from sphinx.highlighting import lexers

project = "napari-regionmatch"
release = installed(project)
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]

myst_heading_anchors = 4
lexers["csv"] = TextLexer()

default_role = "literal"
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
numpydoc_show_class_members = False
add_module_names = False
templates_path = exclude_patterns = ["_templates"]

html_theme = "furo"
html_title = project
html_show_copyright = html_copy_source = False
