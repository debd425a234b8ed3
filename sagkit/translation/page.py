"""The HTML page that shows each function beside its translation, the least trusted first."""

from pathlib import Path

from sagkit.pages.rendering import render_page
from sagkit.translation.results import STATUSES, Translation


def write_page(result: Translation, path: Path) -> None:
    render_page("translation", path, result=result, statuses=STATUSES)
