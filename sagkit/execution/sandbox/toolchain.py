"""A language's compiler and runtime, and a program built with them."""

import re
import shutil
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import packages_distributions
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from sagkit.core.errors import SagkitError
from sagkit.execution.sandbox.isolation import UNSANDBOXED_ADVICE, isolated, require_sandbox
from sagkit.execution.sandbox.java import entry_point
from sagkit.execution.sandbox.libraries import library_paths
from sagkit.execution.sandbox.process import Launch, Limits, ProcessResult, run
from sagkit.execution.settings import Execution, checked_execution
from sagkit.languages.table import LANGUAGES

_COMPILING = Limits(seconds=60, memory=2048, processes=128, output=128, spare=256)
_BUILD, _SHARED, _PACKAGES = Path("/build"), Path("/shared"), Path("/packages")


def _tool_folders(tool: Path) -> list[Path]:
    """Where a tool keeps its parts. Not its whole prefix, which may be a home folder."""
    names = ("bin", "lib", "lib64", "libexec", "include", "conf", "etc/mono", "release")
    prefix = tool.parent.parent
    return [] if prefix == Path("/usr") else [prefix / name for name in names if (prefix / name).exists()]


@contextmanager
def build_folder() -> Iterator[Path]:
    """A temporary folder that the sandbox's user can write to, inside one that nobody else can enter."""
    with TemporaryDirectory(prefix="sagkit-") as name:
        folder = Path(name, "build")
        folder.mkdir()
        folder.chmod(0o777)
        yield folder


class Toolchain:
    """A language's tools. The constructor checks that the sandbox and the language's tools work."""

    def __init__(self, language: str, settings: Execution) -> None:
        settings = checked_execution(settings) or Execution()
        self.language, self.settings = language, settings
        self.cancelled = Event()  # Setting it ends every running program.
        self.commands = LANGUAGES[language].toolchain
        if sys.platform == "win32":
            raise SagkitError("Programs cannot be run on Windows. Use WSL.")
        if not settings.unsafe_no_sandbox:
            require_sandbox()
        self._tools = {"python": Path(sys.executable).resolve()} if not self.commands.tools else {}
        for name, package in self.commands.tools.items():
            if (path := shutil.which(name)) is None:
                raise SagkitError(f"Running {language} needs {name}. On Debian or Ubuntu: apt install {package}")
            self._tools[name] = Path(path).resolve()
        self._readable = {folder: folder for tool in self._tools.values() for folder in _tool_folders(tool)}
        self._hidden: list[Path] = []
        self._packages = {path: _PACKAGES / path.name for path in library_paths(settings) if language == "python"}
        if not self.commands.tools:
            self._readable |= {folder: folder for folder in _tool_folders(Path(sys.base_prefix, "bin", "python"))}
            installed = Path(sysconfig.get_path("purelib", vars={"base": sys.base_prefix}))
            self._hidden = [installed] if installed.exists() and self._readable else []
        self.version = self._checked_version()

    @property
    def fingerprint(self) -> str:
        """All that decides what a program does here, for cache keys. Libraries' folder names hold their versions."""
        limits = self.settings.model_dump(exclude={"k", "jobs", "check_references", "skip_untested", "aixbench"})
        return repr((self.language, self.version, self.commands, limits, sorted(path.name for path in self._packages)))

    def _checked_version(self) -> str:
        if not self.settings.unsafe_no_sandbox:
            with build_folder() as folder:
                probe = Program(self, folder).call(["true"], limits=_COMPILING)
            if probe.status:
                raise SagkitError(
                    f"The sandbox does not work here: {probe.stderr.strip()[:300]}. It needs bubblewrap 0.8 or "
                    f"later, and permission to make namespaces. {UNSANDBOXED_ADVICE}"
                )
        with self.build(self.commands.hello) as program:
            ended = program.compiled if program.compiled.status else program.run("", self.limits(_COMPILING.seconds))
            if ended.status or ended.stdout.strip() != "1":
                raise SagkitError(
                    f"Even a correct {self.language} program fails here: {ended.over or ''} "
                    f"{(ended.stderr + ended.stdout).strip()[:400]}. Check the toolchain and the memory limit."
                )
            told = program.call(self.commands.version, limits=_COMPILING)
        number = re.search(r"\d[\d.]*", told.stdout + told.stderr)
        return f"{'sqlite' if self.language == 'sql' else next(iter(self._tools))}-{number[0] if number else 'unknown'}"

    def has_library(self, name: str) -> bool:
        """Whether a Python program can import `name`."""
        if name in sys.stdlib_module_names or (self.settings.unsafe_no_sandbox and self._packages):
            return find_spec(name) is not None
        return any(path.name.partition(".")[0] == name for path in self._packages)

    def withheld_libraries(self, modules: Iterable[str]) -> dict[str, str]:
        """Those installed `modules` that `--library` would let programs import, each with its name for pip."""
        hidden = sorted(module for module in modules if not self.has_library(module))
        installed = packages_distributions() if hidden else {}
        names = {module: installed[module][0] for module in hidden if module in installed}
        return {module: name for module, name in names.items() if name not in self.settings.libraries}

    def limits(self, seconds: float | None = None) -> Limits:
        settings, commands = self.settings, self.commands
        sizes = settings.memory, settings.processes, settings.output, commands.spare, commands.stack
        return Limits(seconds or settings.timeout, *sizes)

    def _links(self, files: Mapping[str, str]) -> list[str]:
        included, links = re.findall(self.commands.imports, "\n".join(files.values())), self.commands.links
        return [
            option for start in links if any(name.startswith(start) for name in included) for option in links[start]
        ]

    @contextmanager
    def build(
        self,
        code: str | Mapping[str, str],
        shared: Path | None = None,
        options: Sequence[str] = (),
        resources: Mapping[str, str | Path] | None = None,
        **names: str,
    ) -> Iterator["Program"]:
        """Compile one file's code, or several files by name, with extra compiler `options`, in a temporary folder.

        `resources` are texts, or files to copy, that are put there too and are not given to the compiler.
        """
        if isinstance(code, str):
            file, main = (self.commands.file, "") if self.commands.file else entry_point(code)
            code, names = {file: code}, {"main": main, **names}
        names = {"file": "{build}/" + next(iter(code)), **names}
        runner = self.commands.runner
        beside = {runner: Path(__file__).with_name(runner).read_text("utf-8")} if runner else {}
        with build_folder() as folder:
            for name, content in {**(resources or {}), **code, **beside}.items():
                for parent in reversed(Path(name).parents):
                    (folder / parent).mkdir(exist_ok=True)
                    (folder / parent).chmod(0o777)
                (path := folder / name).write_bytes(
                    content.encode() if isinstance(content, str) else content.read_bytes()
                )
                path.chmod(0o644)
            program = Program(self, folder, shared, **names)
            if self.commands.compile:
                command = [part for part in self.commands.compile if part != "{file}"]
                files = [f"{{build}}/{name}" for name in code]
                program.compiled = program.call([*command, *options, *files, *self._links(code)], limits=_COMPILING)
            yield program

    @contextmanager
    def launch(
        self, program: "Program", template: Sequence[str], limits: Limits, *, as_init: bool = False
    ) -> Iterator[Launch]:
        """Fill in a command for `program`, and wrap it in the sandbox. Only a compiler can write to its folder."""
        build, shared, unsandboxed = program.folder, program.shared, self.settings.unsafe_no_sandbox
        places = {"build": build, "shared": shared or build} if unsandboxed else {"build": _BUILD, "shared": _SHARED}
        values = {**self._tools, **places, "memory": limits.memory}
        values |= {name: value.format_map(places) for name, value in program.names.items()}
        command = [part.format_map(values) for part in template]
        environment = {
            "PATH": ":".join([*(str(tool.parent) for tool in self._tools.values()), "/usr/bin", "/bin"]),
            "LANG": "C.UTF-8",
            "PYTHONHASHSEED": "0",
            "PYTHONPATH": ":".join(
                {str((path if unsandboxed else place).parent) for path, place in self._packages.items()}
            ),
            "OPENBLAS_NUM_THREADS": "1",
            "MALLOC_ARENA_MAX": "1",
            "MONO_DISABLE_SHARED_AREA": "1",
        }
        if unsandboxed:
            with TemporaryDirectory(prefix="sagkit-") as scratch:
                yield Launch(command, {**environment, "HOME": scratch}, Path(scratch))
            return
        readable = self._readable | self._packages | ({shared: _SHARED} if shared else {})
        if limits is _COMPILING:
            start = isolated(readable, self._hidden, {build: _BUILD})
        else:
            start = isolated(readable | {build: _BUILD}, self._hidden, {}, as_init=as_init)
        yield Launch([*start, *limits.command(), *command], {**environment, "HOME": "/tmp"}, Path("/"))


class Program:
    """Code in `folder`. `shared` is a second folder that it may read, and `names` fill in the toolchain's commands."""

    def __init__(self, toolchain: Toolchain, folder: Path, shared: Path | None = None, **names: str) -> None:
        self.toolchain, self.folder, self.shared = toolchain, folder, shared
        self.names = {"classes": "{build}", **names}
        self.compiled = ProcessResult(0, "", "", None)

    def call(self, template: Sequence[str], stdin: str = "", limits: Limits | None = None) -> ProcessResult:
        """Run any command on the program. The default `limits` are those of a test."""
        limits = limits or self.toolchain.limits()
        with self.toolchain.launch(self, template, limits) as launch:
            return run(launch, stdin, limits, self.toolchain.cancelled)

    def run(self, stdin: str, limits: Limits | None = None) -> ProcessResult:
        return self.call(self.toolchain.commands.run, stdin, limits)
