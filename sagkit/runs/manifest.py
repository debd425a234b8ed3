"""What a run records in `sagkit.json` and `history.jsonl`. `docs/formats.md` explains the keys."""

from sagkit.core.records import Json, Record
from sagkit.data.overlap.split_comparison import Overlap
from sagkit.inference.calibration import LIKELY_EVIDENCE, Calibration
from sagkit.inference.config import InferenceConfig
from sagkit.inference.round_scores import RoundScores
from sagkit.languages.form import SourceForm
from sagkit.metrics.results import Cost, Scores


class Evaluation(Scores):
    """The result of `evaluate`. `floor` holds the scores of copying the top BM25 hit, and `cost` that of a search."""

    split: str
    hits: int = 1
    round: int
    threshold: float | None
    rounds: list[RoundScores]
    floor: Scores | None = None
    unseen: Scores | None = None
    cost: Cost | None = None
    predictions: list[Json] = []

    def pop_predictions(self) -> list[Json]:
        self.model_fields_set.discard("predictions")
        return self.predictions


class ModelName(Record):
    """A model's name with any local path removed, and whether it is a Hub id."""

    name: str
    hub: bool


class DataSummary(Record):
    """`left_out` counts, by reason, the training rows that the run does not hold.

    The rows of its train split whose numbers are in `too_long` can be retrieved, and are not trained on.
    """

    name: str | None
    fingerprint: str
    steps: list[Json]
    splits: dict[str, int]
    overlap: dict[str, Overlap]
    left_out: dict[str, int] = {}
    too_long: list[int] = []


class Ancestor(Record):
    """An earlier run whose generator this one started from. `has_rows` says whether its training rows are known."""

    name: str
    method: str
    data: str | None
    fingerprint: str
    rows: int
    steps: int
    has_rows: bool


class Coverage(Record):
    changed_targets: int
    cut_targets: int
    cut_inputs: int


class Published(Record):
    memory: bool
    dataset: str | None
    memory_digest: str


class RunManifest(Record):
    """The contents of `sagkit.json`. `inference` is set once the models are trained, and `scores` at the end."""

    method: str
    settings: Json
    base_model: ModelName | None = None
    base_reviewer: ModelName | None = None
    base_retriever: ModelName | None = None
    parameters: int = 0
    data: DataSummary
    environment: dict[str, str | int | None]
    coverage: dict[str, Coverage] = {}
    planned_steps: int = 0
    kept_epoch: int | None = None
    kept_round: int | None = None
    lineage: list[Ancestor] = []
    inference: InferenceConfig = InferenceConfig()
    selection_reasons: list[str] = []
    calibration: Calibration = Calibration()
    source_form: SourceForm | None = None
    continues_source: bool | None = None
    scores: dict[str, Evaluation] = {}
    seconds: float = 0
    published: Published | None = None

    @property
    def can_raise_output_limit(self) -> bool:
        """Whether the user set no output limit, and a higher one would change no answer that the run recorded.

        Beams, picking among hits and repair also weigh outputs that are not recorded, and those may have been cut.
        """
        model, chosen = self.settings.get("model", {}), self.inference
        weighs_others = (model.get("beams") or 1) > 1 or chosen.hits > 1 or (chosen.repairs and chosen.rounds)
        has_cuts = any(scores.cut_outputs for result in self.scores.values() for scores in result.rounds)
        return bool(self.scores) and not (model.get("max_output_tokens") or weighs_others or has_cuts)

    @property
    def bounded_calibration(self) -> Calibration:
        """The calibration. One that saw no wrong answer, and records no range, holds only for likely answers."""
        scores = self.scores.get("validation")
        is_flawless = scores is not None and 100 in scores.metrics().values()
        if self.calibration.lowest is None and is_flawless:
            return self.calibration.model_copy(update={"lowest": LIKELY_EVIDENCE})
        return self.calibration

    @property
    def scored_split(self) -> str | None:
        return next((split for split in ("test", "validation") if split in self.scores), None)


class HitScores(Record):
    hits: int
    bleu: float | None
    exact_match: float | None
    pass_rate: float | None = None
    p_value: float | None = None


class ErrorDetection(Record):
    """How well masking below `threshold` finds the wrong tokens, in percent."""

    threshold: float
    precision: float | None
    recall: float | None
    tokens: int = 0
    wrong_tokens: int = 0
    masked_tokens: int = 0


class HistoryEntry(Record):
    """One line of `history.jsonl`. Each training stage sets only the fields that apply to it."""

    stage: str
    epoch: int = 0
    rows: int = 0
    step: int = 0
    loss: float = 0
    curve: list[tuple[int, float]] = []
    learning_rate: float = 0
    micro_batch_size: int = 0
    cut_inputs: int = 0
    temperature: float = 0
    train_bleu: float | None = None
    train_exact_match: float | None = None
    validation_loss: float | None = None
    validation_bleu: float | None = None
    validation_exact_match: float | None = None
    validation_pass_rate: float | None = None
    validation_cut_outputs: int = 0
    hits: int = 1
    threshold: float | None = None
    rounds: int = 0
    reasons: list[str] = []
    picks: list[HitScores] = []
    candidates: list[RoundScores] = []
    reviewer: list[ErrorDetection] = []
    drafted: int = 0
    solved: int = 0
    minutes: float = 0
    seconds: float = 0

    @property
    def chosen_detection(self) -> ErrorDetection | None:
        return next((found for found in self.reviewer if found.threshold == self.threshold), None)
