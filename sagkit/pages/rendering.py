"""The Jinja environment that renders every HTML page."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from sagkit.core.progress import format_score, printable
from sagkit.core.settings import setting_text
from sagkit.core.storage import new_file
from sagkit.pages.highlighting import highlight

# The Markdown cards use these filters too.
FILTERS = {"figure": format_score, "number": "{:,}".format, "setting": setting_text}


def _script_hash(script: str) -> str:
    """The hash by which a Content-Security-Policy allows one inline script."""
    return "sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


_TEMPLATES = Environment(
    loader=PackageLoader("sagkit.pages"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_TEMPLATES.filters |= FILTERS | {"highlight": highlight, "script_hash": _script_hash}
_TEMPLATES.globals["filter_script"] = files("sagkit.pages").joinpath("templates/filter.js").read_text("utf-8")


def render_page(template: str, path: Path, **values: object) -> None:
    """Render `templates/<template>.html.j2` to `path`. Values are escaped, and control characters are spelt out."""
    page = _TEMPLATES.get_template(f"{template}.html.j2").render(**values)
    with new_file(path) as partial:
        partial.write_text(printable(page), encoding="utf-8", errors="replace", newline="\n")
