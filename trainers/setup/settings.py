"""Every setting of a run. Methods ignore the groups that they do not use, so they can share a recipe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from sagkit.core.errors import SagkitError
from sagkit.core.plugins import load_plugin, plugin_names
from sagkit.core.settings import Settings, Share, comma_list, flatten
from sagkit.execution.settings import Checking
from sagkit.generators.drafter import DEFAULT_TEMPERATURE
from sagkit.inference.config import MAX_HITS, MAX_ROUNDS
from sagkit.models.adapters import LoraSettings
from sagkit.models.device import Precision, TrainingPrecision
from sagkit.models.factory import ModelSettings
from sagkit.retrieval.loading import BM25
from sagkit.transforms.queue import QueueSettings

MAX_EPOCHS = 9999
Epochs = Annotated[int, Field(ge=1, le=MAX_EPOCHS)]
Threshold = Annotated[float, Field(gt=0, lt=1)]


def _listed(values: Any) -> Any:
    return [values] if isinstance(values, int) else comma_list(values) or []


class StageSettings(Settings):
    epochs: Epochs = 10
    steps: PositiveInt | None = None
    batch_size: PositiveInt = 16
    micro_batch_size: PositiveInt | None = None
    gradient_checkpointing: bool = False
    learning_rate: PositiveFloat = 3e-4
    warmup: Share = 0.05
    weight_decay: NonNegativeFloat = 0.01
    max_grad_norm: PositiveFloat = 1.0


class ReviewerSettings(StageSettings):
    epochs: Epochs = 2
    learning_rate: PositiveFloat = 2e-4
    model: str | None = Field(default=None, min_length=1)
    rows: PositiveInt | None = None
    flawless_share: float = Field(default=0.25, ge=0, lt=1)


class RetrieverSettings(StageSettings):
    """`name` and `hybrid` choose any method's retriever. The other settings are for `sagkit train retriever`."""

    name: str = Field(default=BM25, min_length=1)
    hybrid: bool = False
    objective: Literal["ranking", "moco"] = "ranking"
    epochs: Epochs = 3
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 1e-4
    queue_size: int = Field(default=1024, ge=2, le=2**18)
    momentum: Share = 0.99

    @field_validator("name", mode="before")
    @classmethod
    def _as_text(cls, name: Any) -> Any:
        return str(name) if isinstance(name, Path) else name

    @model_validator(mode="before")
    @classmethod
    def _implied_objective(cls, values: Any) -> Any:
        """Default to the MoCo objective if `queue_size` or `momentum` is set, since only MoCo uses them."""
        is_moco = isinstance(values, Mapping) and values.keys() & {"queue_size", "momentum"}
        return {"objective": "moco", **values} if is_moco else values

    @model_validator(mode="after")
    def _holds_a_batch(self) -> Self:
        if self.queue_size < self.batch_size:
            raise SagkitError(f"The queues must hold a batch. Raise retriever.queue_size to {self.batch_size} or more.")
        return self


class RepairSettings(StageSettings):
    """The settings of token-level repair in `isagwr`. The inherited ones are for training its reviewer."""

    enabled: bool = False
    retrieves: bool = True
    held_out: PositiveInt = 1000
    drafts: int = Field(default=1, ge=1, le=MAX_HITS)
    rewrites: int = Field(default=2, ge=0, le=MAX_ROUNDS)
    epochs: Epochs = 12
    learning_rate: PositiveFloat = 5e-3
    weight_decay: NonNegativeFloat = 0.1


class SelfTrainSettings(Settings):
    """`sources` has a limit for each round, and its last repeats. `verify` holds the `Verify` transform's settings."""

    rounds: int = Field(default=3, ge=1, le=MAX_ROUNDS)
    patience: PositiveInt = 1
    sources: Annotated[list[PositiveInt], BeforeValidator(_listed)] = []
    budget: int = Field(default=4, ge=1, le=MAX_ROUNDS)
    guided: bool = True
    temperature: float = Field(default=DEFAULT_TEMPERATURE, ge=1e-3, le=10)
    min_solved: PositiveInt = 10
    verify: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _can_succeed(self) -> Self:
        if self.sources and min(self.sources) < self.min_solved:
            raise SagkitError("selftrain.sources is below selftrain.min_solved, so no round could succeed. Raise it.")
        return self

    @field_validator("verify")
    @classmethod
    def _typed(cls, values: dict[str, Any] | None) -> dict[str, Any] | None:
        """`--set` gives text, which must equal a recipe's value when a run is resumed."""
        checked = values and Checking.checked(values, "selftrain.verify.")
        return checked.model_dump(mode="json", exclude_defaults=True) or None if checked else None


class SelectionSettings(Settings):
    metric: Literal["auto", "pass_rate", "exact_match", "bleu", "loss"] = "auto"
    keep_best: bool = True
    patience: PositiveInt | None = None
    timeout: float = Field(default=3, gt=0, le=3600)
    max_hits: int = Field(default=8, ge=1, le=MAX_HITS)
    max_rounds: int = Field(default=3, ge=1, le=MAX_ROUNDS)
    thresholds: list[Threshold] = Field(default=[0.1, 0.3, 0.5, 0.7, 0.9], min_length=1, max_length=100)
    rows: PositiveInt | None = 1000
    significance: float = Field(default=0.05, gt=0, le=1)


class RunSettings(Settings):
    """All settings of a training run. `sagkit settings` describes those inside each group.

    A plugin's subclass adds fields, or groups of them as subclasses of `Settings`.

    Args:
        seed: The seed of new weights, the order of rows, dropout and sampling.
        precision: The training precision: "bf16", "fp32", or "auto" for bf16 where the hardware has it.
        inference_precision: The finished run's precision, which may also be "int8" on an x86 CPU. The default is fp32,
            or auto for a LoRA base that is in bf16 or 4 bits.
        given_drafts: Whether to also train on the drafts that the data has.
        keep_test_repeats: Whether to also train on the rows that repeat a test row, which flatters its scores.
        max_too_long: The largest share of the training rows that may be left out for being over a length limit.
        checkpoint_minutes: The time between checkpoints.
        trackers: Where to log besides the run's history: "tensorboard", "wandb" or both.
        model: The checkpoint to start from, with its vocabulary and length limits.
        lora: The LoRA adapters, which are off by default.
        generator: The generator's epochs, batch size and optimizer.
        queue: The snapshot queue of `sag` and `isagwr`.
        reviewer: The training of the reviewer of `isagwr`.
        repair: Token-level repair, which replaces the paper's rewriting in `isagwr`.
        retriever: Which retriever to use, and how to train one.
        selftrain: The rounds of `selftrain`, and how their drafts are made and verified.
        selection: How validation chooses the epoch and the inference settings.
    """

    seed: int = Field(default=0, ge=0, lt=2**32)
    precision: TrainingPrecision = "auto"
    inference_precision: Precision | None = None
    given_drafts: bool = True
    keep_test_repeats: bool = False
    max_too_long: Share = 0.1
    checkpoint_minutes: NonNegativeFloat = 10
    trackers: Annotated[list[Literal["tensorboard", "wandb"]], BeforeValidator(_listed)] = Field(default=[])
    model: ModelSettings = ModelSettings()
    lora: LoraSettings = LoraSettings()
    generator: StageSettings = StageSettings()
    queue: QueueSettings = QueueSettings()
    reviewer: ReviewerSettings = ReviewerSettings()
    repair: RepairSettings = RepairSettings()
    retriever: RetrieverSettings = RetrieverSettings()
    selftrain: SelfTrainSettings = SelfTrainSettings()
    selection: SelectionSettings = SelectionSettings()

    @model_validator(mode="after")
    def _has_adapters(self) -> Self:
        if self.lora.base == "4bit" and self.lora.rank is None:
            raise SagkitError("Weights in 4 bits cannot be trained, so lora.base=4bit needs a lora.rank, such as 16.")
        return self


def legacy_defaults(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return values for the settings that a run's release did not have, so that it resumes as it began."""
    earlier = {
        "selection.metric": "bleu",
        "selection.keep_best": False,
        "selection.significance": 1.0,
        "retriever.objective": "moco",
    }
    values = {key: value for key, value in earlier.items() if key not in flatten(stored)}
    if "lora.base" not in flatten(stored):  # The default has since become that of the weights.
        values["inference_precision"] = stored.get("inference_precision", "fp32")
    return values


def checked_settings(kind: type[RunSettings], values: Mapping[str, Any]) -> RunSettings:
    """Validate a method's settings. Those that only another plugin takes are left out, so they can share a recipe."""
    unknown = values.keys() - kind.model_fields.keys()
    others = (load_plugin("trainer", name).settings_class for name in plugin_names("trainer") if unknown)
    foreign = {key for other in others for key in other.model_fields if key in unknown}
    return kind.checked({key: value for key, value in values.items() if key not in foreign})
