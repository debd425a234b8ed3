"""Evaluating a run or a server on one split, with scores for each round of rewriting."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

from datasets import DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.jobs import job
from sagkit.core.records import Json, returns_dict
from sagkit.core.storage import write_json_lines
from sagkit.core.store import Store, cache_folder
from sagkit.data.overlap.split_comparison import SplitComparison
from sagkit.data.schema.record import language_of, languages_of, protocol_for, record_of, require_dataset
from sagkit.data.schema.rows import column, has_answers
from sagkit.execution.rows import ScoredRow
from sagkit.execution.settings import Execution, checked_execution
from sagkit.generators.drafter import Sampling
from sagkit.generators.prompts import Task
from sagkit.generators.server import Server
from sagkit.inference.budget import BudgetOptions
from sagkit.inference.config import InferenceConfig
from sagkit.inference.plan import Plan
from sagkit.inference.predictor import Hits, Predictor
from sagkit.inference.round_scores import score_rounds, scored_code
from sagkit.inference.traces import Trace
from sagkit.metrics.results import Cost, Scores
from sagkit.metrics.scoring import RESAMPLES, Scorer
from sagkit.reviewers.controls import Masks
from sagkit.runs.comparison import scorable_rows, scoring_columns, split_of
from sagkit.runs.controls import RERANKED_HITS, Controls, reranked
from sagkit.runs.manifest import Evaluation
from sagkit.runs.run import Run, load_run


def _subset_scores(scorer: Scorer, items: Sequence[ScoredRow], code: Sequence[str], rows: Sequence[int]) -> Scores:
    """The text metrics of those of the `rows` that have an answer."""
    if not (rows := [row for row in rows if items[row].references]):
        return Scores(rows=0, bleu=None, exact_match=None)
    subset = Scorer([items[row] for row in rows], protocol=scorer.protocol, language=scorer.language)
    subset.warns = False
    scores = subset([[code[row]] for row in rows])
    return Scores.model_validate({"rows": len(rows), **scores.metrics(), "signature": scores.signature})


def prediction_rows(columns: Sequence[Json], traces: Sequence[Trace], scores: Scores | None = None) -> list[Json]:
    """Return the lines of a predictions file: one per candidate, with its trace and what rescoring it needs."""
    scores, count = scores or Scores(), len(traces) // len(columns)
    oracle = {"oracle": scores.oracle} if scores.oracle else {}
    lines = []
    for at, trace in enumerate(traces):
        row, verdicts = columns[at // count], scores.execution.verdicts[at // count] if scores.execution else ()
        verdict = verdicts[at % count].as_json() if verdicts else {}
        lines.append({"id": row["id"], **trace.as_json(), **row, **oracle, **verdict})
    return lines


def _with_pass_at_count(execute: Execution | None, count: int) -> Execution | None:
    if execute and max(execute.k) > count:
        raise SagkitError(
            f"With {count} answer(s) a row there is only pass@1{f' to pass@{count}' * (count > 1)}. Add --candidates "
            f"{max(execute.k)}, or lower --k."
        )
    return execute and execute.model_copy(update={"k": sorted({*execute.k, count})})


def _scorer(data: DatasetDict, split: str, **options: Any) -> tuple[list[ScoredRow], Scorer]:
    return (items := scorable_rows(data, split, options["execute"])), Scorer(items, **options)


def _score_traces(
    data: DatasetDict,
    split: str,
    scorer: Scorer,
    traces: Sequence[Trace],
    plan: Plan,
    server: Server | None,
    oracle: str = "",
) -> Evaluation:
    """Score the traces. Text metrics use each row's first candidate, and pass@k uses all of them."""
    answer_round, last, config = plan.answer_round, plan.last_round, plan.config
    count, answers = plan.sampling.candidates, [scored_code(trace.answer) for trace in traces]
    try:
        scores = scorer([answers[start : start + count] for start in range(0, len(answers), count)])
    except SagkitError as error:  # Such as a library that only the answers import.
        kept = cache_folder() / f"answers-{uuid4().hex[:8]}.jsonl"
        write_json_lines(kept, prediction_rows(scoring_columns(data, split), traces))
        raise SagkitError(f"{error}\nThe answers are kept in {kept}, for `sagkit score --predictions`.") from None
    served = server.signature if server else ""
    scores.signature = scores.signature.replace("|sagkit:", f"{served}{plan.signature}|sagkit:")
    scores.mark_oracle(oracle)
    known = [row or ("",) for row in column(data[split], "references")] if has_answers(data[split]) else None
    predictions = prediction_rows(scoring_columns(data, split), traces, scores)
    if scorer.passes and count == 1 and answer_round:
        for line, passed in zip(
            predictions, scorer.passes([scored_code(trace.rounds[0]) for trace in traces]), strict=True
        ):
            line["first_passed"] = passed
    return Evaluation(
        **scores.as_dict(),
        split=split,
        rows=len(data[split]),
        protocol=scorer.protocol,
        hits=config.hits,
        round=answer_round,
        threshold=None if plan.budget else config.threshold,
        rounds=score_rounds(traces[::count], known, last, scorer.protocol, scorer.passes, scorer.language),
        floor=None,
        unseen=None,
        predictions=predictions,
    )


def _evaluate_server(
    server: Server, data: DatasetDict | None, split: str | None, sampling: Sampling, options: Json
) -> Evaluation:
    if data is None:
        raise SagkitError("A server has no rows of its own. Add --data.")
    split, record = split_of(data, split), record_of(data)
    options |= {
        "protocol": options["protocol"] or protocol_for(record),
        "language": options["language"] or language_of(record),
    }
    scorer = _scorer(data, split, **options)[1]
    predictor = Predictor(server, sampling=sampling, task=Task(record["source_language"], scorer.language, True))
    traces = predictor.predict(column(data[split], "source"))
    predictor.warn_of_failures(traces, column(data[split], "id"))
    return _score_traces(data, split, scorer, traces, Plan(InferenceConfig(), sampling), server)


def _cost(traces: Sequence[Trace], rows: int, last: int, seconds: float) -> Cost:
    return Cost(
        candidates=sum(len(trace.rounds) for trace in traces) / rows,
        tokens=sum(trace.tokens(last) for trace in traces) / rows,
        seconds=round(seconds, 1),
    )


def _unseen_rows(run: Run, data: DatasetDict, split: str) -> list[int]:
    """Return the rows whose source and answer are not in the run's training rows, its memory or its ancestors' rows."""
    seen: set[int] = set()
    own = {id(splits): splits["train"] for splits in (run.rows.trained_on, run.data) if splits}
    for known in filter(None, [*own.values(), run.folder.ancestors_rows()]):
        comparison = SplitComparison(DatasetDict(train=known, test=data[split]))
        seen |= comparison.exact("source", "train", "test").held | comparison.exact("target", "train", "test").held
    return [row for row in range(len(data[split])) if row not in seen]


@returns_dict
@job()
def evaluate(
    run: Run | Server | str | Path,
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
    temperature: float | None = None,
    top_p: float = 1.0,
    candidates: int = 1,
    budget: int | None = None,
    resample: bool = False,
    repair: bool = False,
    verify: bool = False,
) -> Evaluation:
    """Have a run or a server answer one split, and score its answers.

    Args:
        run: A `Run`, its folder or Hub id, or a `Server`.
        data: Rows from `load_data`. The default is the run's own data.
        split: The split to answer. The default is the first of test, validation and train that the data has.
        protocol: How BLEU and exact match are computed. The default is the data's own.
        rounds: How many times to rewrite. The default is what validation chose.
        hits: How many retrieved rows to draft from. The default is what validation chose.
        retrieval_rank: The rank of the first retrieved row to use, from 1.
        oracle_rerank: Whether to order the retrieved rows by their CodeBLEU against the answer. The scores are then
            marked as an oracle's.
        masks: What chooses the tokens to rewrite: "reviewer", "none", "random", "confidence" or "oracle".
        threshold: The reviewer's probability under which code is rewritten. The default is what validation chose.
        language: The language of the answers, for CodeBLEU and tests. The default is the data's.
        resamples: How many bootstrap samples the confidence intervals take. With 0 there are no intervals.
        seed: The seed of the sampled answers and of the bootstrap.
        unadjusted: Whether to add CodeBLEU exactly as the `codebleu` package computes it.
        execute: An `Execution`, to run the answers against the rows' `tests` and report pass@k.
        temperature: The sampling temperature. The default is greedy decoding, or 0.8 if you ask for several
            `candidates` or a `top_p`.
        top_p: The share of the probability that nucleus sampling keeps.
        candidates: How many answers to sample for each row.
        budget: The most candidates that the run may try on each row's `public_tests`.
        resample: Whether to spend the budget on samples alone, and not on repairs or a guided search.
        repair: Whether to spend it on repairs, though the run has a guided search. Other `masks` imply this.
        verify: Whether a translation must also agree with its running source. The budget is then 8 by default.

    Returns:
        What `score` returns, for the round that answers. It also has the scores of all `rounds`, those of copying
        the top BM25 hit as `floor`, those on rows that training never saw as `unseen`, and each row's record in
        `predictions`.
    """
    if data is not None:
        require_dataset(data)
    execute = checked_execution(execute)
    controls = Controls.checked({"masks": masks, "oracle_rerank": oracle_rerank, "threshold": threshold})
    sampling = Sampling.asked(temperature, top_p, seed, candidates)
    options: Json = {"protocol": protocol, "language": language, "resamples": resamples, "seed": seed}
    options |= {"unadjusted": unadjusted, "execute": _with_pass_at_count(execute, candidates)}
    asked = BudgetOptions(budget, resample, repair, verify)
    if isinstance(run, Server):
        if rounds or hits or any(asked) or retrieval_rank != 1 or controls != Controls():
            raise SagkitError(
                "A server alone neither retrieves nor rewrites. Name a run too, or leave those options out."
            )
        return _evaluate_server(run, data, split, sampling, options)
    run = run if isinstance(run, Run) else load_run(run)
    config = run.inference_config(rounds, hits, retrieval_rank)
    config.threshold = threshold or config.threshold
    if not hits and (oracle_rerank or retrieval_rank > 1):
        config.hits = 1
    asked = controls.checked_options(run, retrieval_rank, asked, config)
    is_own = data is None
    if data is None:
        data = run.rows.with_held_out()
    run.rows.adopt(data)
    split, record = split_of(data, split), record_of(data)
    answered, own_record = has_answers(data[split]), run.folder.data_record()
    options["protocol"] = protocol or protocol_for(record, own_record["protocol"])
    source_language, options["language"] = languages_of(language, record, own_record)
    items, scorer = _scorer(data, split, **options)
    sources, groups = (column(data[split], name) for name in ("source", "group"))
    training = is_own and split == "train"
    references = [item.references or ("",) for item in items]
    if controls.oracle and not answered:
        raise SagkitError(f"An oracle reads the answers, and the {split} rows have none.")
    if oracle_rerank and not scorer.has_codebleu:
        raise SagkitError("--oracle-rerank orders the hits by CodeBLEU. Add --language, with one that has it.")

    store = run.store or Store()
    languages = source_language, scorer.language
    plan = run.checked_plan(config, sampling, asked.budget(items, languages, execute, store), scorer.language)
    predictor = run.predictor(plan, store)
    controls.replace_masks(proposer := run.proposer(plan, predictor), items, scorer.language, execute, seed)
    store.take_seconds()
    if oracle_rerank and scorer.language:
        found = run.rows.memory.hits(sources, groups, RERANKED_HITS, training=training)
        ordered = map(reranked, map(tuple, found), references, [scorer.language] * len(found))
        offered: Hits | None = [row[retrieval_rank - 1 :][: config.hits] for row in ordered]
    else:
        offered = run.retrieve(sources, groups, config.hits, training=training, rank=retrieval_rank)
    traces = predictor.predict(sources, offered, proposer, plan.verifier, plan.answer_round)
    predictor.warn_of_failures(traces, column(data[split], "id"))
    traces = plan.budget.concluded(traces) if plan.budget else traces
    result = _score_traces(data, split, scorer, traces, plan, run.server, controls.oracle)
    if proposer.keeps_best:
        result.cost = _cost(traces, len(sources), result.rounds[-1].round, store.take_seconds())
    if answered and run.rows.is_available:
        top_hits = run.rows.baseline_memory.drafts(sources, groups, training=training)
        answers = [scored_code(trace.answer) for trace in traces[::candidates]]
        result.floor = _subset_scores(scorer, items, top_hits, range(len(items)))
        lineage = run.record.lineage
        if not lineage or (run.folder.ancestors.exists() and all(ancestor.has_rows for ancestor in lineage)):
            result.unseen = _subset_scores(scorer, items, answers, _unseen_rows(run, data, split))
    return result
