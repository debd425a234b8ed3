"""Scoring a run, round by round."""

from collections.abc import Sequence
from pathlib import Path

from datasets import DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.records import Json, returns_dict
from sagkit.data.overlap import SplitComparison
from sagkit.data.record import language_of, protocol_for, record_of
from sagkit.data.rows import column, has_answers
from sagkit.execution.settings import Execution
from sagkit.inference.predictor import Hits
from sagkit.inference.traces import Trace, score_round
from sagkit.metrics.items import ScoredRow
from sagkit.metrics.results import Scores
from sagkit.metrics.scoring import RESAMPLES, Scorer
from sagkit.reviewers.controls import MaskControl, Masks
from sagkit.runs.comparison import carried_columns, scored_rows, split_of
from sagkit.runs.controls import RERANKED_HITS, Controls, reranked
from sagkit.runs.manifest import Evaluation
from sagkit.runs.run import Run, load_run


def _subset_scores(scorer: Scorer, items: Sequence[ScoredRow], code: Sequence[str], rows: Sequence[int]) -> Scores:
    """The text metrics of some of the rows."""
    if not any(items[row].references for row in rows):
        return Scores(rows=len(rows), bleu=None, exact_match=None)
    subset = Scorer([items[row] for row in rows], protocol=scorer.protocol, language=scorer.language)
    subset.warns = False
    scores = subset([[code[row]] for row in rows])
    return Scores.model_validate({"rows": len(rows), **scores.metrics(), "signature": scores.signature})


def prediction_rows(columns: Sequence[Json], traces: Sequence[Trace], scores: Scores | None = None) -> list[Json]:
    """Each row with its trace, and all that scoring it again needs."""
    scores = scores or Scores()
    oracle = {"oracle": scores.oracle} if scores.oracle else {}
    rows = [{"id": row["id"], **trace.as_json(), **row, **oracle} for row, trace in zip(columns, traces, strict=True)]
    for row, verdicts in zip(rows, scores.execution.verdicts if scores.execution else (), strict=False):
        row |= vars(verdicts[0]) if verdicts else {}
    return rows


def _unseen_rows(run: Run, data: DatasetDict, split: str) -> list[int]:
    """The rows of which train and the memory have neither the source nor an answer."""
    seen: set[int] = set()
    for known in {id(splits): splits for splits in (run.rows.trained_on, run.data) if splits}.values():
        comparison = SplitComparison(DatasetDict(train=known["train"], test=data[split]))
        seen |= comparison.exact("source", "train", "test").held | comparison.exact("target", "train", "test").held
    return [row for row in range(len(data[split])) if row not in seen]


@returns_dict
def evaluate(
    run: Run | str | Path,
    data: DatasetDict | None = None,
    *,
    split: str | None = None,
    protocol: str | None = None,
    rounds: int | None = None,
    hits: int | None = None,
    retrieval_rank: int = 1,
    oracle_rerank: bool = False,
    masks: Masks = "reviewer",
    threshold: float | None = None,
    language: str | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
    unadjusted: bool = False,
    execute: Execution | None = None,
) -> Evaluation:
    """The scores of a run, on its own data or on `data` from `load_data`.

    The top level has what `score` gives for the round that validation chose, or for round `rounds`. Beside it
    are all `rounds`, the retrieval baseline as `floor`, the scores on `unseen` rows, and each row's record
    in `predictions`. `split` defaults to the first of test, validation and train that is there.

    `hits`, `oracle_rerank`, `masks` and `threshold` are for experiments, and stand in for the run's own choices.
    """
    controls = Controls.checked({"masks": masks, "oracle_rerank": oracle_rerank, "threshold": threshold})
    run = run if isinstance(run, Run) else load_run(run)
    config = run.inference_config(rounds, hits, retrieval_rank)
    config.threshold = threshold or config.threshold
    if not hits and (oracle_rerank or retrieval_rank > 1):
        config.hits = 1
    controls.check(run, retrieval_rank)
    is_own = data is None
    if data is None:
        data = run.rows.with_held_out()
    run.rows.adopt(data)
    split, record = split_of(data, split), record_of(data)
    answered = has_answers(data[split])
    if not (answered or execute):
        raise SagkitError(
            f"The {split} rows have no reference answers. Add --execute to run their tests, or score another --split."
        )
    items = scored_rows(data, split)
    scorer = Scorer(
        items,
        protocol=protocol or protocol_for(record, run.folder.data_record()["protocol"]),
        language=language or language_of(record) or language_of(run.folder.data_record()),
        resamples=resamples,
        seed=seed,
        unadjusted=unadjusted,
        execute=execute,
    )
    if execute and max(execute.k) > 1:
        raise SagkitError("A run writes one answer a row, so it has only pass@1. Leave out --k.")
    sources, groups = (column(data[split], name) for name in ("source", "group"))
    training = is_own and split == "train"
    references = [item.references or ("",) for item in items]
    if controls.oracle and not answered:
        raise SagkitError(f"An oracle reads the answers, and the {split} rows have none.")
    if oracle_rerank and not scorer.language:
        raise SagkitError("--oracle-rerank orders the hits by CodeBLEU. Add --language.")

    predictor = run.predictor(config)
    if oracle_rerank and scorer.language:
        found = run.rows.memory.hits(sources, groups, RERANKED_HITS, training=training)
        ordered = map(reranked, map(tuple, found), references, [scorer.language] * len(found))
        offered: Hits | None = [row[retrieval_rank - 1 :][: config.hits] for row in ordered]
    else:
        offered = predictor.retrieve(sources, groups, config.hits, training=training, rank=retrieval_rank)
    traces = predictor.predict(sources, offered, config, MaskControl(masks, predictor, references, seed))
    run.warn_truncated(traces)

    answers = [trace.prediction for trace in traces]
    scores = scorer([[answer] for answer in answers])
    scores.mark_oracle(controls.oracle)
    compared = answered and run.rows.is_available
    top_hits = run.rows.baseline_memory.drafts(sources, groups, training=training) if compared else []
    known = references if answered else None
    return Evaluation(
        **scores.as_dict(),
        split=split,
        rows=len(items),
        protocol=scorer.protocol,
        hits=config.hits,
        round=config.rounds,
        threshold=config.threshold,
        rounds=[score_round(traces, known, number, scorer.protocol) for number in range(config.max_rounds + 1)],
        floor=_subset_scores(scorer, items, top_hits, range(len(items))) if compared else None,
        unseen=_subset_scores(scorer, items, answers, _unseen_rows(run, data, split)) if compared else None,
        predictions=prediction_rows(carried_columns(data, split), traces, scores),
    )
