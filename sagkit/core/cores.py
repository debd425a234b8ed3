"""The number of CPU cores, for sizing thread pools."""

import os

_MAX_CORES = 16
# Set for a worker, which shares its machine with others.
CORES_VARIABLE = "SAGKIT_WORKER_CORES"


def core_count() -> int:
    """The cores that this process may use, up to 16 or a worker's share."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, int(os.environ.get(CORES_VARIABLE, _MAX_CORES)))
