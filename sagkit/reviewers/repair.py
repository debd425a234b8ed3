"""The repair reviewer: a small network that says, for each of a draft's tokens, whether an error starts there.

It reads the generator's own pass over the draft, and so learns from a few hundred drafts in seconds.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import torch
from safetensors.torch import save_model
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from sagkit.core.storage import new_folder
from sagkit.engine.forward import ForwardConfig
from sagkit.models.batches import IGNORE_INDEX, Example, padded
from sagkit.models.checkpoint import load_weights, loading_errors
from sagkit.models.encoder import WEIGHTS
from sagkit.reviewers.evidence import FEEDBACK_NUMBERS, NUMBERS, SYMBOLS, Evidence

_WIDTH, _DROPOUT, _PRIOR_LOGIT, _ROWS_AT_ONCE = 32, 0.3, -5.0, 64


class RepairReview(NamedTuple):
    """`log_probability` is that of the whole draft being right, and never rests on a test."""

    log_probability: float
    errors: Tensor  # For each token, the log-probability that an error starts there.


class RepairNetwork(nn.Module):
    def __init__(self, state_width: int) -> None:
        super().__init__()
        self.numbers, self.feedback = nn.Linear(NUMBERS, _WIDTH), nn.Linear(FEEDBACK_NUMBERS, _WIDTH, bias=False)
        self.symbols = nn.Embedding(SYMBOLS, _WIDTH, padding_idx=0)
        self.states = nn.Linear(state_width, _WIDTH, bias=False)
        self.neighbours = nn.Conv1d(_WIDTH, _WIDTH, 3, padding=1)
        self.whole, self.dropout = nn.Linear(_WIDTH, _WIDTH), nn.Dropout(_DROPOUT)
        self.verdict, self.direct = nn.Linear(_WIDTH, 1), nn.Linear(NUMBERS + FEEDBACK_NUMBERS, 1, bias=False)
        for layer in (self.symbols, self.states, self.direct):
            nn.init.zeros_(layer.weight)

    def forward(self, real: Tensor, numbers: Tensor, symbols: Tensor, states: Tensor, feedback: Tensor) -> Tensor:
        """The logits, (rows, tokens). `real` is false at padding."""
        drop, width = self.dropout, states.shape[-1]
        learned = (
            self.symbols(symbols).sum(2) + self.states(nn.functional.rms_norm(states.float(), [width])) / width**0.5
        )
        tokens = (self.numbers(numbers) + self.feedback(feedback) + drop(learned)).relu() * real[..., None]
        context = self.neighbours(tokens.mT).mT + self.whole(tokens.amax(1, keepdim=True))
        logits: Tensor = self.verdict(drop(tokens + context.relu())) + self.direct(torch.cat([numbers, feedback], -1))
        return (logits[..., 0] + _PRIOR_LOGIT).masked_fill(~real, -torch.inf)


def _stacked(drafts: Sequence[Evidence]) -> list[Tensor]:
    real = pad_sequence([torch.ones(len(draft.numbers), dtype=torch.bool) for draft in drafts], batch_first=True)
    return [real, *(pad_sequence(list(field), batch_first=True) for field in zip(*drafts, strict=True))]


class RepairReviewer:
    """It stays on the CPU. To train it, set `drafts`: an `Example`'s position is its draft's place there."""

    has_fast_path = False

    def __init__(self, state_width: int) -> None:
        self.model = RepairNetwork(state_width)
        self.drafts: Sequence[Evidence] = ()

    @classmethod
    def open(cls, folder: Path) -> Self:
        with loading_errors(folder):
            reviewer = cls(json.loads((folder / "config.json").read_bytes())["state_width"])
            load_weights(reviewer.model, folder / WEIGHTS)
        return reviewer

    def save(self, folder: Path) -> None:
        with new_folder(folder) as new:
            (new / "config.json").write_text(json.dumps({"state_width": self.model.states.in_features}))
            save_model(self.model, str(new / WEIGHTS))

    def tensors(self, examples: Sequence[Example]) -> list[Tensor]:
        labels = padded([example.labels for example in examples], IGNORE_INDEX)
        return [labels, *_stacked([self.drafts[example.positions[0]] for example in examples])]

    def _logits(self, *evidence: Tensor) -> tuple[Tensor, Tensor]:
        """Without the tests' feedback, and with it."""
        return self.model(*evidence[:-1], torch.zeros_like(evidence[-1])), self.model(*evidence)

    def loss(self, config: ForwardConfig, labels: Tensor, *evidence: Tensor) -> Tensor:
        """On each token that has a label, and on the whole draft, which is right if no error starts anywhere."""
        blind, informed = (logits.float() for logits in self._logits(*evidence))
        known, is_wrong = labels != IGNORE_INDEX, (labels == 1).any(1)
        has_feedback = evidence[-1].flatten(1).any(1, keepdim=True)
        logits = torch.cat([blind[known], informed[known & has_feedback]])
        targets = torch.cat([labels[known], labels[known & has_feedback]]).float()
        right = nn.functional.logsigmoid(-blind).sum(1).clamp(max=-1e-6)
        whole = -torch.where(is_wrong, (-right.expm1()).log(), right).sum()
        return nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum") + whole

    def review(self, drafts: Sequence[Evidence]) -> list[RepairReview]:
        reviews = []
        with torch.inference_mode():
            self.model.eval()
            for start in range(0, len(drafts), _ROWS_AT_ONCE):
                chunk = drafts[start : start + _ROWS_AT_ONCE]
                for draft, blind, informed in zip(chunk, *self._logits(*_stacked(chunk)), strict=True):
                    errors = nn.functional.logsigmoid(informed[: len(draft.numbers)])
                    reviews.append(RepairReview(float(nn.functional.logsigmoid(-blind).sum()), errors))
        return reviews
