"""Building multi-reference translation rows from the chosen programs, and splitting them by problem."""

import random
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

import pyarrow as pa
from datasets import DatasetDict
from pydantic import Field, PositiveInt
from rapidfuzz.distance import Indel

from sagkit.core.progress import warn
from sagkit.core.settings import Settings
from sagkit.crawlers.problems import Problem
from sagkit.crawlers.programs import Program
from sagkit.data.schema.rows import CORE_COLUMNS, SPLITS, TYPES, dataset_of, quantiles

_COLUMNS = {
    **{name: TYPES[name] for name in CORE_COLUMNS},
    **dict.fromkeys(("contest", "title", "source_language", "target_language", "source_origin"), pa.string()),
    "reference_origins": pa.list_(pa.string()),
    "tests": pa.list_(pa.struct({"input": pa.string(), "output": pa.string()})),
    "tolerance": pa.float64(),
    "several_answers": pa.bool_(),
}
_FROM_STATEMENT = ("title", "tests", "tolerance", "several_answers")
_HANDLES = {"source_author": pa.string(), "reference_authors": pa.list_(pa.string())}
_BIN = 64

# Each problem, with its chosen programs by language.
Solved = Sequence[tuple[Problem, Mapping[str, list[Program]]]]


class RowSettings(Settings):
    sources: PositiveInt = 4
    references: PositiveInt = 8
    # The shares of the ISAGWR paper's set, which has 564 / 36 / 57 rows.
    validation: float = Field(default=0.055, ge=0, lt=0.5)
    test: float = Field(default=0.087, ge=0, lt=0.5)
    seed: int = 0
    keep_handles: bool = False


def splits_of(problems: Collection[str], settings: RowSettings) -> dict[str, str]:
    """Each problem's split. Every split with a share gets a problem, as long as one is left to train on."""
    order = sorted(problems)
    random.Random(settings.seed).shuffle(order)
    split_of: dict[str, str] = {}
    for split, share in (("test", settings.test), ("validation", settings.validation)):
        size = min(max(1, round(share * len(problems))), len(order) - 1) if share else 0
        if share and not size:
            warn(f"{len(problems)} problem(s) are too few for a {split} split.")
        split_of |= {order.pop(): split for _ in range(size)}
    return split_of | dict.fromkeys(order, "train")


def _sample(programs: list[Program], limit: int, seed: str) -> list[Program]:
    indices = random.Random(seed).sample(range(len(programs)), min(limit, len(programs)))
    return [programs[index] for index in sorted(indices)]


def _rows(
    problem: Problem, programs: Mapping[str, list[Program]], pair: tuple[str, str], settings: RowSettings
) -> Iterator[dict[str, object]]:
    for source in _sample(programs[pair[0]], settings.sources, f"{settings.seed}:{problem.id}"):
        name = f"{problem.id}-{source.submission.id}"
        references = _sample(programs[pair[1]], settings.references, f"{settings.seed}:{name}")
        similarity = [Indel.normalized_similarity(source.tokens, other.tokens) for other in references]
        yield {
            "id": name,
            "source": source.code,
            "target": references[similarity.index(max(similarity))].code,
            "references": [other.code for other in references],
            "group": problem.id,
            "contest": problem.contest,
            "title": problem.title,
            "source_language": pair[0],
            "target_language": pair[1],
            "source_origin": source.submission.origin,
            "reference_origins": [other.submission.origin for other in references],
            "tests": [{"input": given, "output": expected} for given, expected in problem.samples],
            "tolerance": problem.tolerance,
            "several_answers": problem.several_answers,
            "source_author": source.submission.author,
            "reference_authors": [other.submission.author for other in references],
        }


def translation_set(
    solved: Solved, pair: tuple[str, str], split_of: Mapping[str, str], settings: RowSettings
) -> DatasetDict:
    """The rows of problems that have programs in both languages."""
    unknown = _FROM_STATEMENT if all(problem.title is None for problem, _ in solved) else ()
    columns = {name: kind for name, kind in _COLUMNS.items() if name not in unknown}
    schema = pa.schema(columns | (_HANDLES if settings.keep_handles else {}))
    splits: dict[str, list[dict[str, object]]] = {split: [] for split in SPLITS}
    for problem, programs in solved:
        splits[split_of[problem.id]] += _rows(problem, programs, pair, settings)
    return DatasetDict(
        {split: dataset_of(pa.Table.from_pylist(rows, schema)) for split, rows in splits.items() if rows}
    )


def token_lengths(solved: Solved, language: str) -> dict[str, object]:
    """The kept programs' lengths in lexical tokens. The histogram's keys are its bins' upper ends."""
    lengths = [len(program.tokens) for _, programs in solved for program in programs[language]]
    bins = Counter(-(-length // _BIN) * _BIN for length in lengths)
    return {"programs": len(lengths), **quantiles(lengths), "histogram": {str(end): bins[end] for end in sorted(bins)}}
