"""The settings that say how large shards are, where they are kept, and which workers run them."""

import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from sagkit.core.errors import SagkitError
from sagkit.core.settings import Configured

MAX_WORKERS = 1000
_EXTRAS = {"local": ("datatrove",), "ray": ("datatrove", "ray"), "slurm": ("datatrove",)}


class Sharding(Configured):
    """How a `Pipeline` runs its row-wise transforms. No setting here changes the rows that come out.

    Args:
        executor: Where workers run: "local", "ray" or "slurm". By default this process does the work itself.
        workers: How many workers run at once. The default is 1.
        worker_cpus: The cores of each worker. The default is an equal share of this machine, or 1 on a cluster.
        worker_gpus: The GPUs of each worker in a step that loads a model. The default is 1 if this machine or the Ray
            cluster has any, and 0 on Slurm.
        worker_memory: The GiB that each worker asks a cluster for. The default is 4.
        shard_rows: The most rows in a shard, where a source's drafts count as one. The default is 10,000, or less if
            the rows are large, or if there is an `executor` and a split would have under 64 shards.
        shard_folder: Where finished shards wait until the pipeline has succeeded. Every worker must see it under the
            same path. The default is in sagkit's cache, and depends on the program's command line.
    """

    name = "sharding"

    executor: Literal["local", "ray", "slurm"] | None = None
    workers: int = Field(default=1, ge=1, le=MAX_WORKERS)
    worker_cpus: int | None = Field(default=None, ge=1, le=1024)
    worker_gpus: int | None = Field(default=None, ge=0, le=1)
    worker_memory: int = Field(default=4, ge=1, le=16384)
    shard_rows: int | None = Field(default=None, ge=1, le=1_000_000)
    shard_folder: Path | None = None

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if not self.executor:
            if given := sorted(name for name in self.model_fields_set if name.startswith("worker")):
                flag = given[0].replace("_", "-")
                raise SagkitError(f"--{flag} goes with --executor local, ray or slurm. Add it, or leave this out.")
        elif not all(map(find_spec, _EXTRAS[self.executor])):
            extra = "ray" if self.executor == "ray" else "workers"
            raise SagkitError(
                f'--executor {self.executor} needs an extra. In your clone, run: pip install ".[{extra}]"'
            )
        elif self.executor == "slurm" and not shutil.which("sbatch"):
            raise SagkitError("--executor slurm needs Slurm's sbatch on the PATH. Run it on a node of the cluster.")
        return self
