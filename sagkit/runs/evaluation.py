"""Scoring a run, round by round."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from datasets import DatasetDict

from sagkit.data.record import record_of
from sagkit.data.rows import column, has_answers
from sagkit.decoding.refinement import Trace
from sagkit.errors import SagkitError, choices
from sagkit.metrics.protocols import check_protocol, score
from sagkit.runs.run import Run, load_run


def scores_by_round(
    traces: Sequence[Trace], references: Sequence[Sequence[str]], rounds: int, protocol: str
) -> list[dict[str, Any]]:
    table = []
    for number in range(rounds + 1):
        standing = [trace.after(number) for trace in traces]
        before = [trace.after(max(0, number - 1)) for trace in traces]
        table.append(
            {
                "round": number,
                **score([one.output for one in standing], references, protocol=protocol),
                "changed": sum(old.output != new.output for old, new in zip(before, standing, strict=True)),
                "cut_inputs": sum(one.input_cut for one in standing),
                "cut_outputs": sum(one.output_cut for one in standing),
            }
        )
    return table


def evaluate(
    run: Run | str | Path,
    data: DatasetDict | None = None,
    *,
    split: str | None = None,
    protocol: str | None = None,
    rounds: int | None = None,
    retrieval_rank: int = 1,
) -> dict[str, Any]:
    """BLEU and exact match of each round, on the run's own data or on `data` from `load_data`.

    The top-level `bleu` and `exact_match` are those of the round that validation chose, or of `rounds`.
    `split` defaults to the first of test, validation and train that is there. `predictions` has a record
    for each row.
    """
    run = run if isinstance(run, Run) else load_run(run)
    own = data is None
    data = run.data if data is None else data
    split = split or next((name for name in ("test", "validation") if name in data), "train")
    if split not in data:
        raise SagkitError(f"The data has no split {split!r}. {choices(split, data)}")
    if not has_answers(data[split]):
        raise SagkitError(
            f"The {split} rows have no reference answers. Score another --split, or write their code with "
            "`sagkit generate --input`."
        )
    protocol = protocol or record_of(data)["protocol"]
    check_protocol(protocol)
    ids, sources, groups, references = (column(data[split], name) for name in ("id", "source", "group", "references"))
    traces = run._trace(sources, rounds, groups, training=own and split == "train", rank=retrieval_rank)
    last = run.manifest["inference"]["max_rounds"] if rounds is None else rounds
    table = scores_by_round(traces, references, last, protocol)
    answer = table[traces[0].answer_round]
    return {
        "split": split,
        "rows": len(ids),
        "protocol": protocol,
        **{key: answer[key] for key in ("bleu", "exact_match", "signature", "round")},
        "threshold": run.threshold,
        "rounds": table,
        "predictions": [
            {"id": name, **trace.as_json(), "references": answers}
            for name, trace, answers in zip(ids, traces, references, strict=True)
        ],
    }
