"""Scores on the terminal."""

from collections.abc import Mapping
from typing import Any

from sagkit.core.progress import printable

LABELS = {"bleu": "BLEU", "exact_match": "exact match", "codebleu": "CodeBLEU"}
_NOT_VERDICTS = ("untested_rows", "references", "verdicts", "failures")


def _figure(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.2f}"


def _metrics(result: Mapping[str, Any]) -> list[str]:
    return [
        name for name, value in result.items() if (name in LABELS or name.startswith("pass@")) and value is not None
    ]


def _verdicts(counts: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if name not in _NOT_VERDICTS
    )


def _show_codebleu(result: Mapping[str, Any]) -> None:
    parts = (f"{name.replace('_', ' ')} {_figure(part)}" for name, part in result["codebleu_parts"].items())
    print(f"  {', '.join(parts)}")
    if flowless := result["codebleu_rows"]["without_dataflow"]:
        print(f"  {flowless:,} reference(s) have no data flow, and are left out of that part")
    if "codebleu_unadjusted" in result:
        print(f"  the codebleu package's unadjusted figure is {_figure(result['codebleu_unadjusted'])}")


def _show_execution(execution: Mapping[str, Any]) -> None:
    print(f"  programs: {_verdicts(execution)}")
    if (check := execution["references"]) is None:
        print("  to check the harness on the references, add --check-references")
        return
    print(f"  references: {_verdicts(check)}")
    for failure in check["failures"][:5]:
        print(printable(f"    row {failure['row']}: {failure['verdict'].replace('_', ' ')}: {failure['detail']}"))


def _show_figures(result: Mapping[str, Any]) -> None:
    if result.get("oracle"):
        print("An oracle read the answers, so these scores are a ceiling and no result.")
    for name in _metrics(result):
        edges = result.get("intervals", {}).get(name)
        spread = f"  (95% interval {edges[0]:.2f} to {edges[1]:.2f})" if edges else ""
        print(f"{LABELS.get(name, name):<12} {result[name]:6.2f}{spread}")
        if name == "codebleu":
            _show_codebleu(result)
    if "execution" in result:
        _show_execution(result["execution"])


def show_metrics(result: Mapping[str, Any]) -> None:
    """Show what `score` gives."""
    _show_figures(result)
    print(result["signature"])


def _in_brief(result: Mapping[str, Any]) -> str:
    return ", ".join(f"{LABELS[name]} {result[name]:.2f}" for name in _metrics(result))


def show_evaluation(result: Mapping[str, Any]) -> None:
    """Show what `evaluate` gives."""
    threshold = f", masking below {result['threshold']}" if result["threshold"] else ""
    hits = f", picking among {result['hits']} hits" if result.get("hits", 1) > 1 else ""
    print(f"{result['split']}: {result['rows']:,} rows{hits}{threshold}")
    print("round    BLEU  exact match  changed  cut inputs  cut outputs")
    for line in result["rounds"]:
        mark = "  <- answer" if line["round"] == result["round"] else ""
        print(
            f"{line['round']:>5}  {_figure(line['bleu']):>6}  {_figure(line['exact_match']):>11}  "
            f"{line['changed']:>7}  {line['cut_inputs']:>10}  {line['cut_outputs']:>11}{mark}"
        )
    _show_figures(result)
    if floor := result.get("floor"):
        print(f"The floor, from copying the top BM25 hit: {_in_brief(floor)}")
    if unseen := result.get("unseen"):
        print(f"On the {unseen['rows']:,} rows that are not in train: {_in_brief(unseen) or 'no score'}")
    print(result["signature"])
