"""The training loop that every generator, reviewer and retriever uses."""

import math
import random
import time
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import torch

from sagkit.core.errors import SagkitError
from sagkit.core.processes import all_processes_agree, rank_and_world_size
from sagkit.core.progress import note, progress
from sagkit.models.batches import Example
from sagkit.runs.manifest import HistoryEntry
from sagkit.trainers.loop.checkpoints import TrainedWeights, read_checkpoint_state, save_checkpoint
from sagkit.trainers.loop.fsdp import ShardedGradients, uses_fsdp
from sagkit.trainers.loop.gradients import Gradients, Trainable
from sagkit.trainers.loop.micro_batches import MicroBatchLog
from sagkit.trainers.loop.time_left import TimeLeft
from sagkit.trainers.setup.settings import MAX_EPOCHS, RunSettings, StageSettings

_BATCHES_PER_POOL = 50
_STEPS_PER_MARK, _MAX_MARKS = 20, 10
_TRAIN_TO_SAVE_RATIO = 10


def planned_steps(epoch_sizes: Sequence[int], stage: StageSettings) -> int:
    return stage.steps or sum(math.ceil(size / stage.batch_size) for size in epoch_sizes)


def planned_epochs(stage: StageSettings, rows: int | Callable[[int], list[int]]) -> list[int]:
    """Return each epoch's size, for the stage's `epochs` or `steps`. If epochs grow, `rows` is a function."""
    sizes_of = rows if callable(rows) else lambda epochs: [rows] * epochs
    if stage.steps is None:
        return sizes_of(stage.epochs)
    sizes = sizes_of(MAX_EPOCHS)
    ends = list(accumulate(math.ceil(size / stage.batch_size) for size in sizes))
    if ends[-1] < stage.steps:
        raise SagkitError(f"{stage.steps:,} steps would take more than {MAX_EPOCHS:,} epochs. Ask for fewer.")
    return sizes[: bisect_left(ends, stage.steps) + 1]


def shuffled_batches(examples: Sequence[Example], size: int, seed: str) -> list[Sequence[int]]:
    """Return the indices of shuffled, length-grouped batches. Random pools are sorted and then cut, to save padding.

    No example is kept, since they may be read from disk.
    """

    def lengths(index: int) -> tuple[int, int]:
        # Coarsely by output length, then by input length, so that both sides have little padding.
        example = examples[index]
        return round(3 * math.log(len(example.labels))), len(example.inputs)

    rng, order = random.Random(seed), array("q", range(len(examples)))
    rng.shuffle(order)
    batches: list[Sequence[int]] = []
    for start in range(0, len(order), size * _BATCHES_PER_POOL):
        pool = array("q", sorted(order[start : start + size * _BATCHES_PER_POOL], key=lengths))
        batches += [pool[first : first + size] for first in range(0, len(pool), size)]
    rng.shuffle(batches)
    return batches


@dataclass
class _TrainerState:
    epoch: int = 1
    batch: int = 0
    step: int = 0
    loss: float = 0.0
    labels: int = 0
    # The step, `loss` and `labels` at each point of this epoch's curve.
    marks: tuple[tuple[int, float, int], ...] = ()

    def curve(self) -> list[tuple[int, float]]:
        """Return the loss curve: each mark's step, and the mean loss since the previous mark."""
        spans = pairwise([(0, 0.0, 0), *self.marks])
        return [(step, (loss - before) / (labels - seen)) for (_, before, seen), (step, loss, labels) in spans]


class TrainingLoop:
    """A resumable training loop. Iterate over it for the remaining epochs, and call `train` once in each.

    It starts from its checkpoint if there is one. All randomness is seeded from the step number, so a
    resumed stage equals an uninterrupted one.
    """

    def __init__(
        self,
        name: str,
        trainable: Trainable,
        settings: RunSettings,
        epoch_sizes: Sequence[int],
        checkpoints: Path,
        saved_with: Mapping[str, Any],
    ) -> None:
        """Set up the stage whose settings group is `name`. Objects in `saved_with` are checkpointed too."""
        self._name, self._trainable, self._run = name, trainable, settings
        self._settings: StageSettings = getattr(settings, name)
        self._epoch_sizes = epoch_sizes
        self._steps = planned_steps(epoch_sizes, self._settings)
        self._checkpoint = checkpoints / f"{name}.pt"
        is_large = name in ("generator", "reviewer")  # Other stages also checkpoint buffers and frozen weights.
        is_sharded = is_large and uses_fsdp()
        self._sharded = ShardedGradients(trainable, self._settings, settings.precision) if is_sharded else None
        self._gradients = self._sharded or Gradients(name, trainable, self._settings, settings.precision)
        self._micro_batches = MicroBatchLog(
            checkpoints / f"{name}-micro-batches.jsonl", self._gradients.micro_batch_size
        )
        parameters = self._gradients.parameters
        groups: list[dict[str, Any]] = [
            {"params": [p for p in parameters if p.ndim > 1], "weight_decay": self._settings.weight_decay},
            {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self._optimizer = torch.optim.AdamW(groups, fused=True)
        weights = TrainedWeights(trainable.model) if is_large else trainable.model
        self._stateful = {"model": weights, "optimizer": self._optimizer, **saved_with}
        self._stateful |= self._sharded.stateful(self._optimizer) if self._sharded else {}
        self._state = _TrainerState()
        self.time_left: TimeLeft | None = None
        self._saved, self._saving = time.monotonic(), 0.0
        if state := read_checkpoint_state(self._checkpoint):
            for key, part in self._stateful.items():
                part.load_state_dict(state[key])
            self._state = _TrainerState(**state["position"])
            note(f"Resuming the {name} after step {self._state.step} of {self._steps}.")

    def __iter__(self) -> Iterator[int]:
        while self._state.epoch <= len(self._epoch_sizes):
            yield self._state.epoch
            self._state = _TrainerState(epoch=self._state.epoch + 1, step=self._state.step)
            # On a GPU, a small dataset's epoch takes less time than writing the model and the optimizer.
            self._save_after(min(_TRAIN_TO_SAVE_RATIO * self._saving, 60 * self._run.checkpoint_minutes))
        self.release()

    def release(self) -> None:
        """Free the gradients. A caller that stops before the last epoch must call this itself."""
        self._gradients.release()

    def _save_after(self, seconds: float) -> None:
        """Save a checkpoint if the last is `seconds` old. With FSDP all processes take part, so they must agree."""
        is_due = time.monotonic() - self._saved >= seconds
        if all_processes_agree(lambda: is_due) if self._sharded else is_due:
            self._save()

    def _save(self) -> None:
        started, is_main = time.monotonic(), rank_and_world_size()[0] == 0
        state = {key: part.state_dict() for key, part in self._stateful.items() if is_main or self._sharded}
        if is_main:
            save_checkpoint(self._checkpoint, {**state, "position": asdict(self._state)})
        self._saved = time.monotonic()
        self._saving = self._saved - started

    def _learning_rate(self, step: int) -> float:
        """Return the rate under linear warmup and linear decay, which reaches zero just after the last step."""
        warmup_steps = max(1, round(self._settings.warmup * self._steps))
        return self._settings.learning_rate * min(
            step / warmup_steps, (self._steps + 1 - step) / (self._steps + 1 - warmup_steps)
        )

    @contextmanager
    def _recorded_size(self) -> Iterator[None]:
        """Use the micro-batch size that is logged for the next step, and log it if it has to fall."""
        step = self._state.step + 1
        self._gradients.micro_batch_size = self._micro_batches.size_at(step)
        yield
        self._micro_batches.record(step, self._gradients.micro_batch_size)

    def _probe_largest_batch(self, examples: Sequence[Example]) -> None:
        # AdamW makes its two moments only in the first step.
        moments = 0 if self._optimizer.state else 2 * sum(p.numel() for p in self._gradients.parameters)
        with self._recorded_size():
            if isinstance(self._gradients, Gradients):
                self._gradients.probe_largest_batch(examples, moments)

    def _step(self, batch: Sequence[Example]) -> None:
        step, (rank, processes) = self._state.step + 1, rank_and_world_size()
        seed = random.Random(f"{self._run.seed}:{self._name}:{step}:{rank}").getrandbits(63)
        labels = sum(len(example.labels) for example in batch)
        with self._recorded_size():
            total, norm = self._gradients.compute(batch[rank::processes], labels, seed)
        if not (math.isfinite(total) and math.isfinite(norm)):
            raise SagkitError(
                f"The {self._name}'s loss or gradient is not finite at step {step}. The last checkpoint is "
                f"untouched. Start a new run with a lower {self._name}.learning_rate, or precision=fp32."
            )
        for group in self._optimizer.param_groups:
            group["lr"] = self._learning_rate(step)
        self._optimizer.step()
        state = self._state
        self._state = _TrainerState(
            state.epoch, state.batch + 1, step, state.loss + total, state.labels + labels, state.marks
        )

    def train(
        self, examples: Sequence[Example], before_step: Callable[[Sequence[Example]], None] | None = None
    ) -> HistoryEntry:
        """Finish the current epoch on `examples`, and return its figures for the history."""
        epoch, planned = self._state.epoch, self._epoch_sizes[self._state.epoch - 1]
        if len(examples) != planned:
            raise ValueError(f"Epoch {epoch} was planned with {planned} rows, and got {len(examples)}.")
        batches = shuffled_batches(examples, self._settings.batch_size, f"{self._run.seed}:{self._name}:{epoch}")
        del batches[self._state.batch + self._steps - self._state.step :]
        marks = max(1, min(len(batches) // _STEPS_PER_MARK, _MAX_MARKS))
        marked = {len(batches) * number // marks for number in range(1, marks + 1)}
        self._trainable.model.train()
        self._probe_largest_batch(examples)
        with (
            self._sharded.epoch(examples) if self._sharded else nullcontext(),
            progress(f"{self._name} {epoch}/{len(self._epoch_sizes)}", len(batches), self._state.batch) as advance,
        ):
            for indices in batches[self._state.batch :]:
                batch = [examples[index] for index in indices]
                if before_step:
                    before_step(batch)
                self._step(batch)
                if self._state.batch in marked:
                    self._state.marks += ((self._state.step, self._state.loss, self._state.labels),)
                left = self.time_left.after(self._state.step) if self.time_left else ""
                advance(1, f"loss {self._state.loss / self._state.labels:.3f}{left}")
                self._save_after(60 * self._run.checkpoint_minutes)
        return HistoryEntry(
            stage=self._name,
            epoch=epoch,
            rows=sum(map(len, batches)),
            step=self._state.step,
            loss=self._state.loss / self._state.labels,
            curve=self._state.curve(),
            learning_rate=self._learning_rate(self._state.step),
            micro_batch_size=self._micro_batches.size_at(self._state.step),
        )
