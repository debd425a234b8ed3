"""Stand-ins for the retriever's order and the reviewer's masks, to measure what those are worth.

An oracle reads the answers. Its scores are ceilings, and are marked wherever they appear.
"""

import random
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from pydantic import Field

from sagkit.core.errors import SagkitError
from sagkit.core.settings import Settings
from sagkit.inference.predictor import Relabel
from sagkit.languages.tokens import lcs_labels
from sagkit.runs.run import Run

Masks = Literal["reviewer", "none", "random", "oracle"]
RERANKED_HITS = 32


class Controls(Settings):
    masks: Masks = "reviewer"
    oracle_rerank: bool = False
    threshold: float | None = Field(default=None, gt=0, lt=1)

    def check(self, run: Run, rank: int) -> None:
        if (self.threshold or self.masks != "reviewer") and run.threshold is None:
            raise SagkitError(f"{run.path} has no reviewer. Leave out --masks and --threshold.")
        if self.oracle_rerank and not run.manifest["inference"]["retriever"]:
            raise SagkitError(f"{run.path} never read a draft. Leave out --oracle-rerank.")
        if self.oracle_rerank and rank > RERANKED_HITS:
            raise SagkitError(f"--oracle-rerank orders {RERANKED_HITS} hits, so --retrieval-rank cannot be {rank}.")

    @property
    def oracle(self) -> str:
        """What read the answers, or ""."""
        return "+".join(["rerank"] * self.oracle_rerank + ["masks"] * (self.masks == "oracle"))


def relabelling(masks: Masks, references: Sequence[Sequence[str]], seed: int) -> Relabel | None:
    def relabel(row: int, draft: str, labels: list[int]) -> list[int]:
        if masks == "oracle":
            return lcs_labels(draft, references[row])
        if masks == "none":
            return [1] * len(labels)
        # Turned round the draft, the masks keep their number of tokens and their lengths, and lose only their places.
        turn = random.Random(f"{seed}:{draft}").randrange(len(labels) or 1)
        return labels[turn:] + labels[:turn]

    return None if masks == "reviewer" else relabel


# An experiment asks for the same rows at each rank.
@lru_cache(4096)
def reranked(hits: tuple[str, ...], references: tuple[str, ...], language: str) -> list[str]:
    """By CodeBLEU against the answer, as for Figures 5 and 6 of the ISAGWR paper. Ties keep their order."""
    from sagkit.metrics.codebleu import codebleu

    found = [hit for hit in hits if hit]
    if not found:
        return list(hits)
    measure = codebleu(found, [references] * len(found), language)[0]
    scores = dict(zip(found, measure.value(measure.statistics).tolist(), strict=True))
    return sorted(hits, key=lambda hit: -scores.get(hit, -1))
