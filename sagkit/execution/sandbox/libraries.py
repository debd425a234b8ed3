"""Finding the installed Python libraries that are mounted in the sandbox."""

from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from sagkit.core.errors import SagkitError
from sagkit.execution.settings import Execution

_IF_INSTALLED = ("numpy", "scipy")


def library_paths(settings: Execution) -> set[Path]:
    """The top-level files and folders of the allowed libraries, and of their dependencies."""
    paths, seen, pending = set(), set(), [*_IF_INSTALLED, *settings.libraries]
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        try:
            library = metadata.distribution(name)
        except (metadata.PackageNotFoundError, ValueError):
            if name in settings.libraries:
                raise SagkitError(f"--library {name} is not installed. Give its name as pip knows it.") from None
            continue
        lines = (library.read_text("RECORD") or "").splitlines()
        tops = {line.partition(",")[0].partition("/")[0] for line in lines} - {"", "..", "__pycache__"}
        paths |= {Path(str(library.locate_file(top))) for top in tops}
        needs = map(Requirement, library.requires or ())
        pending += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
    return {path for path in paths if path.exists()}
