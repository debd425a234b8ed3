"""Settings for executing generated code: the sandbox's resource limits, and which pass@k to report."""

from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveInt

from sagkit.core.errors import SagkitError
from sagkit.core.settings import Configured, Settings


class Execution(Configured):
    """How programs are run against their tests. Pass one as `execute=` to have predictions run.

    Args:
        k: Report pass@k for each of these.
        timeout: The wall-clock limit for each test, in seconds.
        memory: The limit on resident memory over all of a program's processes, in MiB.
        processes: The limit on a program's processes and threads.
        output: The limit on its output and on any one file, in MiB.
        tolerance: The error that is allowed in a decimal result, absolute or relative. In SQL it is absolute, except
            that up to its default it is relative for numbers below 1.
        jobs: How many programs run at once. The default is one for each core.
        check_references: Also run the reference answers, to find faulty tests.
        skip_untested: Leave rows that cannot be judged out of pass@k, instead of stopping at them.
        sql_rules: How the results of two queries are compared: `sagkit`, `spider` or `bird`.
        libraries: Installed libraries that Python programs may import, besides numpy and scipy.
        aixbench: A clone of the AixBench repository, whose tests are then used.
        unsafe_no_sandbox: Run programs without the sandbox, with full access to your files and network.
    """

    name = "execution"

    k: list[PositiveInt] = Field(default=[1], min_length=1)
    timeout: float = Field(default=10, gt=0, le=3600)
    memory: int = Field(default=1024, ge=64, le=2**20)
    processes: int = Field(default=64, ge=32, le=4096)
    output: int = Field(default=16, ge=1, le=1024)
    tolerance: float = Field(default=1e-6, ge=0)
    jobs: int | None = Field(default=None, ge=1, le=256)
    check_references: bool = False
    skip_untested: bool = False
    sql_rules: Literal["sagkit", "spider", "bird"] = "sagkit"
    libraries: list[str] = Field(default=[], max_length=100)
    aixbench: Path | None = None
    unsafe_no_sandbox: bool = False


class Checking(Settings):
    """How the programs for a dataset's rows are judged. `Verify` describes these settings."""

    by: Literal["auto", "tests", "source"] = "auto"
    ignore_edges: bool = False
    allow_renaming: bool = False
    seed: int = 0
    examples: list[str] = []
    preconditions: list[str] = []
    include_paths: list[Path] = []
    class_path: list[Path] = []
    execution: Execution = Execution()


def checked_execution(given: object) -> Execution | None:
    """The settings that a caller gave as `execute=`. True means the defaults."""
    if isinstance(given, bool | None):
        return Execution() if given else None
    if not isinstance(given, Execution):
        raise SagkitError(f"execute takes True or settings such as sagkit.Execution(timeout=5), not {given!r:.60}.")
    return given
