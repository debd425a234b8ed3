"""The files through which a command, its executor and its workers talk while one step runs."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel


class Plan(BaseModel):
    """What the executor starts, and the `shards` that its workers share. `gpus` None asks for one if there is one."""

    step: str
    executor: str
    workers: int
    cpus: int
    gpus: int | None
    loads_model: bool
    memory: int
    shards: list[str]
    directory: Path
    code_digest: str


class Attempt(NamedTuple):
    """A folder inside the shard folder."""

    path: Path

    @property
    def plan_file(self) -> Path:
        return self.path / "plan.json"

    @property
    def work_file(self) -> Path:
        return self.path / "work.pickle"

    @property
    def executor_log(self) -> Path:
        return self.path / "executor.log"

    def plan(self) -> Plan:
        return Plan.model_validate_json(self.plan_file.read_bytes())

    def log(self, rank: int) -> Path:
        return self.path / f"worker-{rank}.log"

    def claim(self, name: str, rank: int) -> bool:
        """Whether the shard is this worker's. It is also if an executor has started the worker again."""
        claim = self.path / f"{name}.claim"
        try:
            claim.symlink_to(f"worker-{rank}")
        except FileExistsError:
            return claim.readlink().name == f"worker-{rank}"
        return True

    def ending_file(self, rank: int) -> Path:
        return self.path / f"worker-{rank}.ended"

    def end(self, rank: int, problem: str) -> None:
        """Say that a worker has stopped, and why if that was a `problem`. The first word stands."""
        with suppress(FileNotFoundError):  # The command has succeeded, and removed the folder.
            (partial := self.path / f"worker-{rank}.ending").write_text(problem, encoding="utf-8")
            if not self.ending_file(rank).exists():
                partial.rename(self.ending_file(rank))
