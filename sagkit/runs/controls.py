"""The ablations that `evaluate` takes, to measure what the retriever's order and the reviewer's masks are worth.

An oracle reads the answers. Its scores are ceilings, and are marked wherever they appear.
"""

from collections.abc import Sequence
from functools import lru_cache, partial

from pydantic import Field

from sagkit.core.errors import SagkitError
from sagkit.core.settings import Settings
from sagkit.execution.rows import ScoredRow
from sagkit.execution.settings import Execution
from sagkit.execution.verifier import TestVerifier
from sagkit.inference.budget import BudgetOptions
from sagkit.inference.config import InferenceConfig
from sagkit.inference.error_labels import ErrorLabeller
from sagkit.inference.proposers.locators import at_random, by_confidence, by_oracle, nowhere
from sagkit.inference.proposers.masking import Masking
from sagkit.inference.proposers.token_repair import Locator, Repair
from sagkit.inference.search import Proposer
from sagkit.reviewers.controls import MaskControl, Masks
from sagkit.runs.run import Run

RERANKED_HITS = 32


class Controls(Settings):
    masks: Masks = "reviewer"
    oracle_rerank: bool = False
    threshold: float | None = Field(default=None, gt=0, lt=1)

    def checked_options(self, run: Run, rank: int, asked: BudgetOptions, config: InferenceConfig) -> BudgetOptions:
        """Refuse a control that `run` cannot have. Other masks spend a budget on repair, which alone has masks."""
        if (self.threshold or self.masks != "reviewer") and run.threshold is None:
            raise SagkitError(f"{run.path} has no reviewer. Leave out --masks and --threshold.")
        if self.oracle_rerank and not run.record.inference.retriever:
            raise SagkitError(f"{run.path} never read a draft. Leave out --oracle-rerank.")
        if self.oracle_rerank and rank > RERANKED_HITS:
            raise SagkitError(f"--oracle-rerank orders {RERANKED_HITS} hits, so --retrieval-rank cannot be {rank}.")
        if self.masks == "reviewer" or not (asked.candidates or asked.verify):
            return asked
        if asked.resample or not config.repairs:
            raise SagkitError("Resampling masks nothing. Leave out --masks.")
        return asked._replace(repair=True)

    def replace_masks(
        self, proposer: Proposer, rows: Sequence[ScoredRow], language: str | None, execute: Execution | None, seed: int
    ) -> None:
        """Have `proposer` take its masks from this ablation, and not from its reviewer."""
        references = [row.references or ("",) for row in rows]
        if isinstance(proposer, Repair) and self.masks == "oracle":
            verifier = TestVerifier(rows, language, execute, proposer.generator.store) if execute else None
            proposer.locator = partial(by_oracle, ErrorLabeller(proposer.generator, references, language, verifier))
        elif isinstance(proposer, Repair):
            locators: dict[str, Locator] = {"confidence": by_confidence, "random": partial(at_random, seed)}
            proposer.locator = nowhere if self.masks == "none" else locators.get(self.masks)
        elif self.masks == "confidence":
            raise SagkitError("--masks confidence is for a run that was trained with repair.enabled.")
        elif isinstance(proposer, Masking):
            proposer.reviewer = MaskControl(self.masks, proposer.reviewer, references, seed, language)

    @property
    def oracle(self) -> str:
        """The name of the oracle ablations in use, or "" if there are none."""
        return "+".join(["rerank"] * self.oracle_rerank + ["masks"] * (self.masks == "oracle"))


# An experiment asks for the same rows at each rank.
@lru_cache(4096)
def reranked(hits: tuple[str, ...], references: tuple[str, ...], language: str) -> list[str]:
    """Sort hits by CodeBLEU against the answer, as for Figures 5 and 6 of the ISAGWR paper. The sort is stable."""
    from sagkit.metrics.codebleu import codebleu

    found = [hit for hit in hits if hit]
    if not found:
        return list(hits)
    measure = codebleu(found, [references] * len(found), language)[0]
    scores = dict(zip(found, measure.value(measure.statistics).tolist(), strict=True))
    return sorted(hits, key=lambda hit: -scores.get(hit, -1))
