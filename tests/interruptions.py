"""Stopping a training run from outside, at an optimizer step or at the write of a file."""

import itertools
import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from torch.optim.optimizer import register_optimizer_step_pre_hook


def before_each_step(action):
    """Within the block, call `action(number, optimizer)` before each update. Steps count from 1, across stages."""
    numbers = itertools.count(1)
    return register_optimizer_step_pre_hook(lambda optimizer, *_: action(next(numbers), optimizer))


def ctrl_c_at_step(step):
    """Within the block, that step raises `KeyboardInterrupt` before it changes the weights."""

    def press(number, _):
        if number == step:
            raise KeyboardInterrupt

    return before_each_step(press)


@contextmanager
def interrupted_at_step(step):
    """The block must reach that step, and is stopped there."""
    with ctrl_c_at_step(step), pytest.raises(KeyboardInterrupt):
        yield


@contextmanager
def interrupted_at_write(name, count=1):
    """The block is stopped just before a file or folder gets that name for the `count`th time."""
    numbers = itertools.count(1)

    def guarded(move):
        def guard(source, target, **options):
            if Path(target).name == name and next(numbers) == count:
                raise KeyboardInterrupt
            return move(source, target, **options)

        return guard

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "rename", guarded(os.rename))
        patch.setattr(os, "replace", guarded(os.replace))
        yield
