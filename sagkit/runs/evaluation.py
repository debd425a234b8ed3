"""Scoring a run, round by round."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from datasets import DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.data.overlap import SplitComparison
from sagkit.data.record import record_of
from sagkit.data.rows import column, has_answers
from sagkit.execution.settings import Execution
from sagkit.inference.predictor import Trace
from sagkit.metrics.items import ScoredRow
from sagkit.metrics.scoring import RESAMPLES, Scorer, marked, text_scores
from sagkit.runs.comparison import carried_columns, language_of, scored_rows, split_of
from sagkit.runs.controls import RERANKED_HITS, Controls, Masks, relabelling, reranked
from sagkit.runs.run import Run, load_run


def scores_by_round(
    traces: Sequence[Trace], references: Sequence[Sequence[str]] | None, rounds: int, protocol: str
) -> list[dict[str, Any]]:
    table = []
    for number in range(rounds + 1):
        standing = [trace.after(number) for trace in traces]
        before = [trace.after(max(0, number - 1)) for trace in traces]
        outputs = [one.output for one in standing]
        table.append(
            {
                "round": number,
                **(text_scores(outputs, references, protocol) if references else {"bleu": None, "exact_match": None}),
                "changed": sum(old.output != new.output for old, new in zip(before, standing, strict=True)),
                "cut_inputs": sum(one.input_cut for one in standing),
                "cut_outputs": sum(one.output_cut for one in standing),
            }
        )
    return table


def _plain_scores(
    scorer: Scorer, items: Sequence[ScoredRow], code: Sequence[str], rows: Sequence[int]
) -> dict[str, Any]:
    """The text metrics of some of the rows."""
    result: dict[str, Any] = {"bleu": None, "exact_match": None}
    if any(items[row].references for row in rows):
        own = Scorer([items[row] for row in rows], protocol=scorer.protocol, language=scorer.language)
        result = own([[code[row]] for row in rows])
    return {"rows": len(rows), **{key: value for key, value in result.items() if not key.startswith("codebleu_")}}


def _unseen_rows(run: Run, data: DatasetDict, split: str) -> list[int]:
    """The rows of which train has neither the source nor an answer."""
    comparison = SplitComparison(DatasetDict(train=run.data["train"], test=data[split]))
    seen = comparison.exact("source", "train", "test").held | comparison.exact("target", "train", "test").held
    return [row for row in range(len(data[split])) if row not in seen]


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
) -> dict[str, Any]:
    """The scores of a run, on its own data or on `data` from `load_data`.

    The top level has what `score` gives for the round that validation chose, or for round `rounds`. Beside it
    are all `rounds`, the `floor` of copying the top hit, the scores on `unseen` rows, and each row's record
    in `predictions`. `split` defaults to the first of test, validation and train that is there.

    `hits`, `oracle_rerank`, `masks` and `threshold` are for experiments, and stand in for the run's own choices.
    """
    controls = Controls.checked({"masks": masks, "oracle_rerank": oracle_rerank, "threshold": threshold})
    run = run if isinstance(run, Run) else load_run(run)
    run._check(rounds, hits, retrieval_rank)
    hits = hits or (1 if oracle_rerank or retrieval_rank > 1 else run.hits)
    controls.check(run, retrieval_rank)
    is_own = data is None
    if data is None:
        data = run._held_out()
    run._offer(data)
    split, record = split_of(data, split), record_of(data)
    answered = has_answers(data[split])
    if not (answered or execute):
        raise SagkitError(
            f"The {split} rows have no reference answers. Add --execute to run their tests, or score another --split."
        )
    items = scored_rows(data, split)
    scorer = Scorer(
        items,
        protocol=protocol or record["protocol"],
        language=language or language_of(record) or language_of(run._folder.data_record()),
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
    if oracle_rerank:
        if not scorer.language:
            raise SagkitError("--oracle-rerank orders the hits by CodeBLEU. Add --language.")
        found = run._memory.hits(sources, groups, RERANKED_HITS, training=training)
        offered: list[list[str]] | None = [
            reranked(tuple(own), answers, scorer.language)[retrieval_rank - 1 :][:hits]
            for own, answers in zip(found, references, strict=True)
        ]
    else:
        offered = run._hits(sources, groups, count=hits, training=training, rank=retrieval_rank)
    traces = run._trace(sources, offered, rounds, threshold, relabelling(masks, references, seed))
    last = run.manifest["inference"]["max_rounds"] if rounds is None else rounds
    answers = [trace.prediction for trace in traces]
    result = marked(scorer([[answer] for answer in answers]), controls.oracle)
    predictions = [
        {"id": row["id"], **trace.as_json(), **row, **({"oracle": controls.oracle} if controls.oracle else {})}
        for row, trace in zip(carried_columns(data, split), traces, strict=True)
    ]
    for row, verdicts in zip(predictions, result.get("execution", {}).get("verdicts", ()), strict=False):
        row |= verdicts[0] if verdicts else {}
    compared = answered and run._has_data()
    copies = run._floor.drafts(sources, groups, training=training) if compared else []
    return {
        "split": split,
        "rows": len(items),
        "protocol": scorer.protocol,
        **result,
        "hits": hits,
        "round": traces[0].answer_round,
        "threshold": threshold or run.threshold,
        "rounds": scores_by_round(traces, references if answered else None, last, scorer.protocol),
        "floor": _plain_scores(scorer, items, copies, range(len(items))) if compared else None,
        "unseen": _plain_scores(scorer, items, answers, _unseen_rows(run, data, split)) if compared else None,
        "predictions": predictions,
    }
