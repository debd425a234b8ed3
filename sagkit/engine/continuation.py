"""Prefix-constrained decoding."""

from collections.abc import Callable, Sequence
from typing import NamedTuple


class Continuation(NamedTuple):
    """A forced output `prefix`, which is not empty, has no EOS token and is shorter than the output limit.

    Decoding may end once `stop` is true of the ids so far. It can run a few tokens past that point, or ignore it.
    """

    prefix: Sequence[int]
    stop: Callable[[list[int]], bool]
