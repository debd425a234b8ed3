"""Running the AixBench Java benchmark's own tests, from a user's clone of it. The clone is never written to."""

import re
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from sagkit.core.errors import SagkitError
from sagkit.data.schema.text import read_text
from sagkit.execution.judging.judge import compile_failure, new_nonce, reported_verdict
from sagkit.execution.judging.tests import Tests
from sagkit.execution.rows import ScoredRow
from sagkit.execution.sandbox.isolation import MIB, SCRATCH_MIB
from sagkit.execution.sandbox.java import as_answer_class, as_overrides, imports_and_methods
from sagkit.execution.sandbox.toolchain import Toolchain, build_folder
from sagkit.execution.verdicts import Verdict

TASKS_FILE = "src/main/resources/dataset_autotest_nl.jsonl"
_BASE = "GenerateMethodBase"
_SOURCES = "src/main/java/com/aixcode/autoTest"
_CLASS_PATH = "{build}:{shared}/classes:{shared}/lib/*"
# Answers carry no imports. They get the base class's, and these packages.
_PACKAGES = (
    "io lang.reflect math net nio nio.channels nio.charset nio.file security text time time.format util "
    "util.concurrent util.concurrent.atomic util.function util.regex util.stream util.zip"
)
# Some tests use files relative to the root, so each run starts in its own copy of the clone.
_IN_A_COPY = ["sh", "-c", 'cp -R "$0"/. . && exec "$@"', "{shared}/clone"]


def tests_of(clone: Path, row: ScoredRow) -> Tests:
    """The tests of a row's task, once the clone is known to have them."""
    task, place = row.task_id, row.place
    if not (clone / _SOURCES / "GenerateMethodBase.java").is_file():
        raise SagkitError(f"{clone} has no {_SOURCES}/GenerateMethodBase.java. Clone aixcoder-plugin/nl2code-dataset.")
    if not re.fullmatch("[0-9]{1,9}", task):
        raise SagkitError(f"{place} needs a task_id that is a whole number, to find its AixBench tests by.")
    if not (clone / _SOURCES / f"evaluation/Evaluation{task}.java").is_file():
        raise SagkitError(f"{place}: {clone} has no tests for task {task}. Check out its commit 4c2003d0.")
    return Tests(place=place, task=task)


def fingerprint(clone: Path) -> list[tuple[str, int, int]]:
    """The name, size and time of each of the clone's sources and libraries."""
    paths = sorted(path for name in ("src", "lib") for path in (clone / name).rglob("*"))
    return [(str(path), path.lstat().st_size, path.lstat().st_mtime_ns) for path in paths]


def _copy(clone: Path, shared: Path) -> None:
    parts = (
        path for entry in clone.iterdir() if entry.name not in (".git", "lib") for path in (entry, *entry.rglob("*"))
    )
    if sum(path.lstat().st_size for path in parts) > SCRATCH_MIB * MIB // 2:
        raise SagkitError(f"{clone} holds over {SCRATCH_MIB // 2} MiB besides .git and lib. Use a fresh clone.")
    skipped = lambda folder, _: [".git", "lib"] if Path(folder) == clone else []  # noqa: E731
    shutil.copytree(clone, shared / "clone", symlinks=True, ignore=skipped)
    (shared / "lib").mkdir()
    for number, jar in enumerate(sorted((clone / "lib").rglob("*.jar"))):
        shutil.copyfile(jar, shared / "lib" / f"{number}.jar")
    for path in shared.rglob("*"):
        if not path.is_symlink():
            path.chmod(0o755)


def _answer_class(code: str, name: str, base_imports: list[str], inherited: Collection[str]) -> str:
    """An answer's methods as a file, whose class `name` extends the base class."""
    imports, members = as_overrides(code, inherited, name)
    # An answer's own import of a name replaces the base class's.
    names = {line.rsplit(".", 1)[-1] for line in imports} - {"*;"}
    imports += [line for line in base_imports if line.rsplit(".", 1)[-1] not in names]
    header = f"public class {name} extends com.aixcode.autoTest.{_BASE} {{"
    return "\n".join(["package sagkit;", *imports, header, members, "}"])


def _compile_tests(toolchain: Toolchain, shared: Path, tasks: Collection[str]) -> None:
    runner = Path(__file__).with_name("AixBenchRunner.java").read_text("utf-8")
    runner = runner.replace("/* tasks */", ", ".join(f"Evaluation{task}.class" for task in sorted(tasks)))
    with toolchain.build(runner, shared, classes="{shared}/clone/src/main/java:{shared}/lib/*") as built:
        if failure := compile_failure(built):
            raise SagkitError(f"AixBench's own tests do not compile: {failure.detail}. Check the clone and its lib.")
        shutil.copytree(built.folder, shared / "classes")


@contextmanager
def judge_of(toolchain: Toolchain, clone: Path, tasks: Collection[str]) -> Iterator[Callable[[str, Tests], Verdict]]:
    """A function that judges answers to the `tasks`, whose tests are compiled once from a copy of the clone."""
    with build_folder() as shared:
        _copy(clone, shared)
        _compile_tests(toolchain, shared, tasks)
        imports, inherited = imports_and_methods(read_text(clone / _SOURCES / f"{_BASE}.java", f"{_BASE}.java"))
        imports += [f"import java.{package}.*;" for package in _PACKAGES.split()]

        def judge(code: str, tests: Tests) -> Verdict:
            name, nonce = f"Answer{tests.task}", new_nonce()
            source = as_answer_class(code, "sagkit", name, _BASE) or _answer_class(code, name, imports, inherited)
            with toolchain.build(source, shared, classes=_CLASS_PATH, main="AixBenchRunner") as program:
                command, stdin = [*_IN_A_COPY, *toolchain.commands.run], f"{nonce} {tests.task}\n"
                return compile_failure(program) or reported_verdict(program.call(command, stdin), nonce)

        yield judge
