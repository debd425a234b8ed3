"""What may be run, and within which limits."""

from pathlib import Path

from pydantic import Field, PositiveInt

from sagkit.core.settings import Configured


class Execution(Configured):
    """Asks for predictions to be run against their rows' tests.

    `timeout` is in seconds for each test, and `memory` and `output` are in MiB. `aixbench` is a clone of that
    benchmark, whose tests then serve. Python programs may import the installed `libraries`.
    With `unsafe_no_sandbox`, programs can do whatever you can.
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
    libraries: list[str] = Field(default=[], max_length=100)
    aixbench: Path | None = None
    unsafe_no_sandbox: bool = False
