"""SAG: offer each row a generator's own attempt at it."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from datasets import DatasetDict
from pydantic import field_validator

from sagkit.core.progress import warn
from sagkit.data.rows import DRAFT_COLUMNS, with_columns, with_drafts
from sagkit.transforms.base import Transform

if TYPE_CHECKING:
    from sagkit.generators.base import Generator


class Sag(Transform):
    """Sets `draft` in every split to what `model` writes for the row, greedily.

    `model` is a `Generator`, a run folder, or a checkpoint's folder or Hub id. It reads the source and the
    row's present draft and masks, if any, or with `draft_from="source"` the source alone. `precision` is for
    a model that is given by name: a `Generator` has its own.
    """

    name = "sag"
    needs = ("source",)
    adds = ("draft", "draft_origin")
    paths = ("model",)

    model: Any
    draft_from: Literal["draft", "source"] = "draft"
    origin: str = "generator"
    precision: Literal["auto", "bf16", "fp32"] = "fp32"

    @field_validator("model")
    @classmethod
    def _is_model(cls, model: Any) -> Any:
        if not (isinstance(model, str | Path) or (hasattr(model, "generate") and hasattr(model, "collate"))):
            raise ValueError("give a Generator, a run folder, or a checkpoint's folder or Hub id")
        return model

    def _generator(self, data: DatasetDict) -> "Generator":
        from sagkit.generators.loading import load_generator
        from sagkit.models.factory import SCRATCH

        if not isinstance(self.model, str | Path):
            generator: Generator = self.model
            return generator
        if self.model == SCRATCH:
            warn("A scratch model is untrained, so its drafts are noise. Name a run to draft with.")
        return load_generator(self.model, data.get("train"), precision=self.precision)

    def apply(self, data: DatasetDict, dropped: Counter[str]) -> DatasetDict:
        generator = self._generator(data)
        result = DatasetDict()
        for split, rows in data.items():
            inputs = with_columns(rows, {}, drop=DRAFT_COLUMNS) if self.draft_from == "source" else rows
            outputs = generator.generate(inputs, beams=1)
            generator.warn_truncated(outputs, f"{split} drafts")
            result[split] = with_drafts(rows, [output.text for output in outputs], self.origin)
        return result
