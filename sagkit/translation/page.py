"""The page that shows each function beside its translation, the least trusted first. It has no script."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from sagkit.core.progress import printable
from sagkit.core.storage import new_file
from sagkit.translation.results import STATUSES, Translation


def _pieces(code: str, spans: Sequence[tuple[int, int]]) -> list[tuple[str, bool]]:
    edges = [0, *sorted(edge for span in spans for edge in span), len(code)]
    return [(code[edges[at] : edges[at + 1]], bool(at % 2)) for at in range(len(edges) - 1)]


def write_page(result: Translation, path: Path) -> None:
    loader = PackageLoader("sagkit.translation")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    page = templates.get_template("page.html.j2").render(result=result, statuses=STATUSES, pieces=_pieces)
    with new_file(path) as partial:
        partial.write_text(printable(page), encoding="utf-8", errors="replace", newline="\n")
