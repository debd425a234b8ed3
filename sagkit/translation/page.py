"""The page that shows each function beside its translation, the least trusted first. It has no script."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from sagkit.core.progress import printable
from sagkit.core.storage import new_file
from sagkit.languages.masks import pieces
from sagkit.translation.results import STATUSES, Translation


def write_page(result: Translation, path: Path) -> None:
    loader = PackageLoader("sagkit.translation")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    page = templates.get_template("page.html.j2").render(result=result, statuses=STATUSES, pieces=pieces)
    with new_file(path) as partial:
        partial.write_text(printable(page), encoding="utf-8", errors="replace", newline="\n")
