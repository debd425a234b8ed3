"""Calibrated confidence: a logistic regression from an answer's features to the probability that it is right."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from sagkit.core.records import Record
from sagkit.languages.masks import Span

_NEWTON_STEPS = 25


class Signals(NamedTuple):
    """The evidence about an answer: the generator's and reviewer's log-probabilities, and any syntax or lint error."""

    log_probability: float
    reviewed: float | None
    has_fault: bool
    doubtful_spans: Sequence[Span]

    @property
    def features(self) -> list[float]:
        """The regression's inputs. A log-log transform is near the logit for high probabilities, and flatter below."""
        logs = [self.log_probability, -1.0 if self.reviewed is None else self.reviewed]
        return [1, *(-math.log(1e-3 - value) for value in logs), self.has_fault]


class Calibration(Record):
    """A logistic regression on `Signals.features`, fitted on `rows` validation rows. The defaults are its prior."""

    weights: list[float] = [0, 0.5, 0.5, -2]
    rows: int = 0
    by_tests: bool = False

    @classmethod
    def fitted(cls, signals: Sequence[Signals], right: Sequence[bool], *, by_tests: bool) -> Self:
        """Fit by Newton's method. A Gaussian prior keeps the weights finite if all rows have the same label."""
        features, labels = np.array([answer.features for answer in signals], float), np.array(right, float)
        weights = prior = np.array(cls().weights, float)
        for _ in range(_NEWTON_STEPS):
            chances = (1 + np.tanh(features @ weights / 2)) / 2
            curvature = features.T @ (features * (chances * (1 - chances))[:, None]) + np.eye(len(prior))
            step = np.linalg.solve(curvature, features.T @ (chances - labels) + weights - prior)
            weights = weights - step / max(1, float(np.linalg.norm(step)))
        return cls(weights=[round(value, 4) for value in weights.tolist()], rows=len(right), by_tests=by_tests)

    def confidence(self, signals: Signals) -> float:
        logit = sum(weight * value for weight, value in zip(self.weights, signals.features, strict=True))
        return round((1 + math.tanh(logit / 2)) / 2, 4)


class Assessment(NamedTuple):
    """One program, with the calibrated probability that it is right and the generator's own log-probability."""

    code: str
    confidence: float
    log_probability: float
    doubtful_spans: Sequence[Span]
