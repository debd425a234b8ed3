"""Checking sagkit's forward pass against transformers', on the weights and the device that are about to be used."""

import math
from collections.abc import Callable
from typing import Any

import torch
from accelerate.utils.memory import should_reduce_batch_size
from torch import Tensor

from sagkit.core.errors import reason
from sagkit.core.progress import warn
from sagkit.engine.families import has_fast_path, set_fast_path
from sagkit.models.batches import IGNORE_INDEX, padded
from sagkit.models.checkpoint import position_limit
from sagkit.models.device import Upcasting, inference

_LENGTHS = (20, 11, 3)
# A share of the outputs' range. Rounding gives about 1e-6, and TF32 up to 1e-3.
_TOLERANCE = 2e-3


def probe_ids(module: Any, seed: int) -> Tensor:
    """Return random rows of unequal length, padded with `IGNORE_INDEX`, without using the global random state."""
    draws, longest = torch.Generator().manual_seed(seed), position_limit(module.config) or max(_LENGTHS)
    rows = [torch.randint(module.config.vocab_size, (min(size, longest),), generator=draws) for size in _LENGTHS]
    return padded([row.tolist() for row in rows], IGNORE_INDEX, next(module.parameters()).device)


def _mismatch(module: Any, outputs: Callable[[], Tensor]) -> str | None:
    try:
        ours = outputs()
    except Exception as error:  # Another release of transformers may have renamed any part of the model.
        if should_reduce_batch_size(error):
            raise
        return f"fails on this model ({reason(error)})"
    set_fast_path(module, False)
    theirs = outputs()
    gap, spread = (ours - theirs).abs().max().item(), (theirs.max() - theirs.min()).item()
    # Weights that are not finite are not the fault of either pass, and training reports them.
    if gap <= _TOLERANCE * spread or not math.isfinite(spread):
        return None
    return f"differs from transformers' on this model, by {gap:.2g} in a range of {spread:.2g}"


def verify_fast_path(module: Any, outputs: Callable[[], Tensor]) -> None:
    """Turn off `module`'s fast path, with a warning, unless `outputs` is the same with it and without."""
    if not has_fast_path(module):
        return
    with inference(module), Upcasting():
        mismatch = _mismatch(module, outputs)
    set_fast_path(module, mismatch is None)
    if mismatch:
        warn(f"sagkit's forward pass {mismatch}. The model runs its own, which is slower.")
