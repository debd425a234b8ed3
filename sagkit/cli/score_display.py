"""Printing scores, with their confidence intervals and test verdicts, on the terminal."""

from typing import TYPE_CHECKING

from sagkit.core.progress import format_score, printable

if TYPE_CHECKING:
    from sagkit.execution.verdicts import VerdictCounts
    from sagkit.metrics.results import ExecutionReport, Scores
    from sagkit.runs.manifest import Evaluation

LABELS = {"bleu": "BLEU", "exact_match": "exact match", "codebleu": "CodeBLEU"}


def _verdicts(counts: "VerdictCounts") -> str:
    from sagkit.execution.verdicts import VERDICTS

    return ", ".join(f"{getattr(counts, name):,} {name.replace('_', ' ')}" for name in VERDICTS)


def _show_codebleu(scores: "Scores") -> None:
    parts = (f"{name.replace('_', ' ')} {format_score(part)}" for name, part in scores.codebleu_parts.items())
    print(f"  {', '.join(parts)}")
    if scores.codebleu_rows and (flowless := scores.codebleu_rows.without_dataflow):
        print(f"  {flowless:,} reference(s) have no data flow, and are left out of that part")
    if "codebleu_unadjusted" in scores.model_fields_set:
        print(f"  the codebleu package's unadjusted figure is {format_score(scores.codebleu_unadjusted)}")


def _show_execution(execution: "ExecutionReport") -> None:
    print(f"  programs: {_verdicts(execution)}")
    if execution.tests:
        print(
            f"  judged by {execution.tests:,} test(s) over {len(execution.verdicts) - execution.untested_rows:,} row(s)"
        )
    if (check := execution.references) is None:
        print("  to check the harness on the references, give `score` or `evaluate` --check-references")
        return
    print(f"  references: {_verdicts(check)}")
    for failure in check.failures[:5]:
        print(printable(f"    row {failure.row}: {failure.verdict.replace('_', ' ')}: {failure.detail}"))


def show_scores(scores: "Scores") -> None:
    """Print everything but the signature, with which the caller ends its output."""
    if scores.oracle:
        print("An oracle read the answers, so these scores are an upper bound, and not a result to report.")
    for name, value in scores.metrics().items():
        edges = scores.intervals.get(name)
        interval = f"  (95% interval {edges[0]:.2f} to {edges[1]:.2f})" if edges else ""
        print(f"{LABELS.get(name, name):<12} {value:6.2f}{interval}")
        if name == "codebleu":
            _show_codebleu(scores)
    if scores.execution:
        _show_execution(scores.execution)
    if scores.codebleu_note:
        print(scores.codebleu_note)


def _in_brief(scores: "Scores") -> str:
    return ", ".join(f"{LABELS[name]} {value:.2f}" for name, value in scores.metrics().items())


def show_evaluation(result: "Evaluation") -> None:
    threshold = f", {'repairing' if result.cost else 'masking'} below {result.threshold}" if result.threshold else ""
    hits = f", picking among {result.hits} hits" if result.hits > 1 else ""
    print(f"{result.split}: {result.rows:,} rows{hits}{threshold}")
    columns = {"round": "round", "bleu": "  BLEU", "exact_match": "exact match", "changed": "changed"}
    columns |= {"cut_inputs": "cut inputs", "cut_outputs": "cut outputs"}
    further = {"pass_rate": "pass@1", "mended": "mended", "broken": "broken", "tokens": "tokens"}
    columns |= {
        key: name
        for key, name in further.items()
        if len(result.rounds) > 1 and getattr(result.rounds[0], key) is not None
    }
    if not (has_rewrites := len(result.rounds) > 1):
        del columns["round"], columns["changed"]
    print("  ".join(columns.values()))
    for line in result.rounds:
        values = {name: getattr(line, key) for key, name in columns.items()}
        cells = [
            (str(value) if isinstance(value, int) else format_score(value)).rjust(len(name))
            for name, value in values.items()
        ]
        print("  ".join(cells) + "  <- answer" * (has_rewrites and line.round == result.round))
    show_scores(result)
    if cost := result.cost:
        print(f"All rounds took {cost.candidates:.2f} candidates and {cost.tokens:.0f} generated tokens a row.")
    if result.floor:
        print(f"The floor, from copying the top BM25 hit: {_in_brief(result.floor)}")
    if (unseen := result.unseen) and unseen.rows < result.rows:
        print(f"On the {unseen.rows:,} rows that are not in train: {_in_brief(unseen) or 'no score'}")
    print(result.signature)
