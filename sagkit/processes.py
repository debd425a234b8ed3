"""Sharing work between the processes of a launcher. Without a launcher, one process does it all."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import torch
from torch import distributed

from sagkit.errors import SagkitError

T = TypeVar("T")
R = TypeVar("R")


def rank_and_count() -> tuple[int, int]:
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


def _gathered(value: T) -> list[T]:
    count = rank_and_count()[1]
    if count == 1:
        return [value]
    values: list[Any] = [None] * count
    distributed.all_gather_object(values, value)
    return values


def add_up(tensor: torch.Tensor) -> None:
    """Make `tensor` the sum of every process's."""
    if rank_and_count()[1] > 1:
        distributed.all_reduce(tensor)


def on_first(work: Callable[[], R]) -> R:
    """Do `work` once, in the first process. The others wait for its result, or its `SagkitError` or `OSError`."""
    outcome: Any = None
    if rank_and_count()[0] == 0:
        try:
            outcome = work()
        except (SagkitError, OSError) as error:
            outcome = error
    outcome = _gathered(outcome)[0]
    if isinstance(outcome, SagkitError | OSError):
        raise outcome
    return cast(R, outcome)


def sharded(work: Callable[[Sequence[T]], list[R]], items: Sequence[T]) -> list[R]:
    """Each process does its share of `items`, and all get every result in the items' order."""
    rank, count = rank_and_count()
    shares = _gathered(work(items[rank::count]))
    return [shares[index % count][index // count] for index in range(len(items))]
