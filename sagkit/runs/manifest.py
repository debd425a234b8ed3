"""What a run records in `sagkit.json` and `history.jsonl`. `docs/formats.md` explains the keys."""

from sagkit.core.records import Json, Record
from sagkit.data.overlap.split_comparison import Overlap
from sagkit.inference.calibration import Calibration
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
    name: str | None
    fingerprint: str
    steps: list[Json]
    splits: dict[str, int]
    overlap: dict[str, Overlap]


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
    lineage: list[Ancestor] = []
    inference: InferenceConfig = InferenceConfig()
    calibration: Calibration = Calibration()
    source_form: SourceForm | None = None
    continues_source: bool | None = None
    scores: dict[str, Evaluation] = {}
    seconds: float = 0
    published: Published | None = None

    @property
    def scored_split(self) -> str | None:
        return next((split for split in ("test", "validation") if split in self.scores), None)


class HitScores(Record):
    hits: int
    bleu: float
    exact_match: float
    pass_rate: float | None = None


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
    picks: list[HitScores] = []
    candidates: list[RoundScores] = []
    reviewer: list[ErrorDetection] = []
    seconds: float = 0

    @property
    def chosen_detection(self) -> ErrorDetection | None:
        return next((found for found in self.reviewer if found.threshold == self.threshold), None)
