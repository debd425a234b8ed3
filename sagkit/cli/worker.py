"""What an executor starts for each worker: `python -m sagkit.cli.worker ATTEMPT RANK`."""

import socket
import sys
from pathlib import Path

from sagkit.cli.allocator import keep_freed_memory
from sagkit.core.errors import SagkitError, reason
from sagkit.core.progress import note
from sagkit.sharding.attempt import Attempt
from sagkit.sharding.worker import die_with_parent, run_shards


def main() -> None:
    attempt, rank = Attempt(Path(sys.argv[1])), int(sys.argv[2])
    who = f"Worker {rank} on {socket.gethostname()}"
    die_with_parent(lambda: attempt.end(rank, f"{who} was stopped."))
    try:
        if attempt.plan().loads_model:
            keep_freed_memory()
        run_shards(attempt, rank)
    except (SagkitError, OSError) as error:
        attempt.end(rank, f"{who} stopped. {error}")
        note(f"error: {error}")
        sys.exit(1)
    except Exception as error:
        attempt.end(rank, f"{who} crashed. {type(error).__name__}: {reason(error)}.")
        raise


if __name__ == "__main__":
    main()
