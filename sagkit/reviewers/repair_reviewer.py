"""The repair reviewer: a small network that predicts, for each token of a draft, whether an error starts there.

It reads the generator's hidden states and log-probabilities, and so learns from a few hundred drafts in seconds.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import torch
from safetensors.torch import load_file, save_model
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from sagkit.core.storage import new_folder
from sagkit.engine.forward import ForwardConfig
from sagkit.engine.teacher_forcing import TokenScores
from sagkit.execution.verdicts import Verdict
from sagkit.models.batches import IGNORE_INDEX, Example, padded
from sagkit.models.checkpoint import loading_errors
from sagkit.models.encoder import WEIGHTS
from sagkit.reviewers.repair_features import (
    NUM_ALTERNATIVE_FEATURES,
    NUM_DENSE_FEATURES,
    NUM_HASH_BUCKETS,
    NUM_VERDICT_FEATURES,
    RepairFeatures,
    features_of,
)
from sagkit.reviewers.word_counts import WordCounts

# A right token's label is 0. Where an error starts it is `ERROR`, or `ERROR + n` if the n-th alternative fixes it.
ERROR = 1
_WIDTH, _DROPOUT, _PRIOR_LOGIT, _ROWS_PER_CHUNK = 32, 0.3, -5.0, 64
# With so few drafts, the dense features' weights should grow faster than those that can memorise a draft.
_FEATURE_GAIN, _HASHED_GAIN, _STATE_GAIN = 3.0, 0.3, 0.3


class RepairReview(NamedTuple):
    """A review. `log_probability` is for the whole draft being right, and never uses test results."""

    log_probability: float
    errors: Tensor  # For each token, the log-probability that an error starts there.
    choices: Tensor  # For each of its alternatives, the log-probability that it is then the right one.


class RepairNetwork(nn.Module):
    def __init__(self, state_width: int) -> None:
        super().__init__()
        # These names are the keys of stored weights: `numbers` reads dense features, and `symbols` hashed ones.
        self.numbers = nn.Linear(NUM_DENSE_FEATURES, _WIDTH)
        self.feedback = nn.Linear(NUM_VERDICT_FEATURES, _WIDTH, bias=False)
        self.symbols = nn.Embedding(NUM_HASH_BUCKETS, _WIDTH, padding_idx=0)
        self.states = nn.Linear(state_width, _WIDTH, bias=False)
        self.neighbours = nn.Conv1d(_WIDTH, _WIDTH, 3, padding=1)
        self.whole, self.dropout = nn.Linear(_WIDTH, _WIDTH), nn.Dropout(_DROPOUT)
        self.verdict = nn.Linear(_WIDTH, 1)
        self.direct = nn.Linear(NUM_DENSE_FEATURES + NUM_VERDICT_FEATURES, 1, bias=False)
        self.chooser = nn.Linear(NUM_ALTERNATIVE_FEATURES, 1, bias=False)
        self.counts = WordCounts()
        for layer in (self.symbols, self.states, self.direct, self.chooser):
            nn.init.zeros_(layer.weight)

    def choices(self, alternatives: Tensor) -> Tensor:
        """Rerank the generator's alternative tokens, and return their log-probabilities."""
        return torch.log_softmax(alternatives[..., 0] + _FEATURE_GAIN * self.chooser(alternatives)[..., 0], -1)

    def forward(self, real: Tensor, features: RepairFeatures) -> Tensor:
        """The logits, (rows, tokens), for padded `features`. `real` is false at padding."""
        dense, hashed, states, _, feedback = features
        drop, width = self.dropout, states.shape[-1]
        learned = (
            _HASHED_GAIN * self.symbols(hashed).sum(2)
            + _STATE_GAIN * self.states(nn.functional.rms_norm(states.float(), [width])) / width**0.5
        )
        tokens = (self.numbers(dense) + self.feedback(feedback) + drop(learned)).relu() * real[..., None]
        context = self.neighbours(tokens.mT).mT + self.whole(tokens.amax(1, keepdim=True))
        logits: Tensor = self.verdict(drop(tokens + context.relu())) + _FEATURE_GAIN * self.direct(
            torch.cat([dense, feedback], -1)
        )
        return (logits[..., 0] + _PRIOR_LOGIT).masked_fill(~real, -torch.inf)


def _stacked(drafts: Sequence[RepairFeatures]) -> list[Tensor]:
    real = pad_sequence([torch.ones(len(draft.dense), dtype=torch.bool) for draft in drafts], batch_first=True)
    return [real, *(pad_sequence(list(field), batch_first=True) for field in zip(*drafts, strict=True))]


def _with_word_counts(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Upgrade weights saved without word counts. The new features get zero weight, so reviews do not change."""
    numbers, direct = weights["numbers.weight"], weights["direct.weight"]
    known, added = numbers.shape[1], (0, NUM_DENSE_FEATURES - numbers.shape[1])
    return weights | {
        "numbers.weight": nn.functional.pad(numbers, added),
        "direct.weight": torch.cat([nn.functional.pad(direct[:, :known], added), direct[:, known:]], 1),
        "chooser.weight": nn.functional.pad(weights["chooser.weight"], (0, 2)),
        **WordCounts().state_dict(prefix="counts."),
    }


class RepairReviewer:
    """Runs a `RepairNetwork` on the CPU. For training, set `drafts`, which each `Example.positions[0]` indexes."""

    has_fast_path = False

    def __init__(self, state_width: int) -> None:
        self.model = RepairNetwork(state_width)
        self.drafts: Sequence[RepairFeatures] = ()

    @classmethod
    def open(cls, folder: Path) -> Self:
        with loading_errors(folder):
            config = json.loads((folder / "config.json").read_bytes())
            reviewer, weights = cls(config["state_width"]), load_file(folder / WEIGHTS)
            reviewer.model.load_state_dict(weights if config.get("word_counts") else _with_word_counts(weights))
        return reviewer

    def save(self, folder: Path) -> None:
        with new_folder(folder) as new:
            (new / "config.json").write_text(
                json.dumps({"state_width": self.model.states.in_features, "word_counts": True})
            )
            save_model(self.model, str(new / WEIGHTS))

    def features(
        self, source: str, code: str, scores: TokenScores, language: str | None, failure: Verdict | None = None
    ) -> RepairFeatures:
        return features_of(source, code, scores, language, failure, self.model.counts.surplus(source, code))

    def tensors(self, examples: Sequence[Example]) -> list[Tensor]:
        labels = padded([example.labels for example in examples], IGNORE_INDEX)
        return [labels, *_stacked([self.drafts[example.positions[0]] for example in examples])]

    def _logits(self, real: Tensor, *fields: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits without the test feedback features, and those with them."""
        features = RepairFeatures(*fields)
        blind = self.model(real, features._replace(feedback=torch.zeros_like(features.feedback)))
        return blind, self.model(real, features) if features.feedback.any() else blind

    def loss(self, config: ForwardConfig, labels: Tensor, real: Tensor, *fields: Tensor) -> Tensor:
        """Sum the losses on the labelled tokens, on the choice of each fix, and on whether the draft is right."""
        features, (blind, informed) = RepairFeatures(*fields), self._logits(real, *fields)
        known, errors = labels != IGNORE_INDEX, labels >= ERROR
        has_feedback = known & features.feedback.flatten(1).any(1, keepdim=True)
        logits = torch.cat([blind[known], informed[has_feedback]])
        targets = torch.cat([errors[known], errors[has_feedback]])
        right = nn.functional.logsigmoid(-blind).sum(1).clamp(max=-1e-6)
        whole = -torch.where(errors.any(1), (-right.expm1()).log(), right).sum()
        choices, fixes = self.model.choices(features.alternatives[labels > ERROR]), labels[labels > ERROR] - ERROR - 1
        tokens = nn.functional.binary_cross_entropy_with_logits(logits, targets.float(), reduction="sum")
        return tokens + whole + nn.functional.nll_loss(choices, fixes, reduction="sum")

    def review(self, drafts: Sequence[RepairFeatures]) -> list[RepairReview]:
        reviews = []
        with torch.inference_mode():
            self.model.eval()
            for start in range(0, len(drafts), _ROWS_PER_CHUNK):
                chunk = drafts[start : start + _ROWS_PER_CHUNK]
                for draft, blind, informed in zip(chunk, *self._logits(*_stacked(chunk)), strict=True):
                    errors = nn.functional.logsigmoid(informed[: len(draft.dense)])
                    right = float(nn.functional.logsigmoid(-blind).sum())
                    reviews.append(RepairReview(right, errors, self.model.choices(draft.alternatives)))
        return reviews
