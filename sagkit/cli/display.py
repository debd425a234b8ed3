"""Results on the terminal. Users' text is never read as markup or as control codes."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sagkit.cli.score_display import show_evaluation
from sagkit.core.progress import printable

if TYPE_CHECKING:
    from sagkit.runs.run import Run

_LABEL_WIDTH = 13


def show_field(label: str, *parts: str | tuple[str, str]) -> None:
    """A labelled line. A part is text, or text and a style; its later lines are indented to match."""
    from rich.console import Console
    from rich.text import Text

    line = Text.assemble((f"{label:<{_LABEL_WIDTH}}", "bold"))
    for part in parts:
        text, style = (part, "") if isinstance(part, str) else part
        line.append(printable(text).replace("\n", "\n" + " " * _LABEL_WIDTH), style)
    Console(soft_wrap=True).print(line)


def _highlighted(draft: str, spans: Sequence[Sequence[int]]) -> list[tuple[str, str]]:
    edges = [0, *(edge for span in spans for edge in span), len(draft)]
    return [(draft[edges[at] : edges[at + 1]], "red underline" if at % 2 else "") for at in range(len(edges) - 1)]


def show_trace(trace: Mapping[str, Any]) -> None:
    """Show what `Trace.as_json` gives."""
    show_field("source", trace["source"])
    for number, one in enumerate(trace["rounds"]):
        draft, spans = one["draft"], one["mask_spans"]
        show_field(f"round {number}")
        if number == 0:
            if draft is not None:
                show_field("  retrieved", draft)
            show_field("  written", one["output"])
            continue
        show_field("  draft", *_highlighted(draft, spans))
        show_field("  masked", one["masked_draft"] if spans else ("(nothing)", "dim"))
        show_field("  rewrite", ("(unchanged)", "dim") if one["output"] == draft else one["output"])
    show_field("answer", (f"(after round {trace['round']})\n", "dim"), (trace["prediction"], "green"))
    print()


def _show_reviewer(selection: Mapping[str, Any]) -> None:
    for line in selection["reviewer"]:
        if line["threshold"] == selection["threshold"]:
            precision, recall = ("n/a" if line[key] is None else f"{line[key]:.1f}" for key in ("precision", "recall"))
            print(
                f"reviewer on validation: precision {precision}, recall {recall} "
                f"({line['wrong_tokens']:,} of {line['tokens']:,} tokens were wrong)\n"
            )


def _show_example(run: "Run") -> None:
    from sagkit.runs.folder import RunFolder

    traces = RunFolder(run.path).stored_predictions("test")
    wrong_at_first = [trace for trace in traces if trace["rounds"][0]["output"] not in trace["references"]]
    mended = [trace for trace in wrong_at_first if trace["prediction"] in trace["references"]]
    broken = sum(trace["prediction"] not in trace["references"] for trace in traces) - len(wrong_at_first) + len(mended)
    masked = [trace for trace in traces if any(one["mask_spans"] for one in trace["rounds"])]
    which = "that it mended" if mended else "with a mask" if masked else "of all"
    print(f"On the synthetic test rows, refinement mended {len(mended)} and broke {broken}. The first row {which}:\n")
    show_trace((mended or masked or traces)[0])


def show_run(run: "Run") -> None:
    """The end of training: the scores, the reviewer's figures and, for the demo, a trace."""
    print(printable(f"{run.path} finished in {run.manifest['seconds'] / 60:.1f} minutes.\n"))
    for result in run.manifest["scores"].values():
        show_evaluation(result)
        print()
    for line in run.history:
        if line["stage"] == "selection":
            _show_reviewer(line)
    if (
        run.manifest["data"]["name"] == "demo"
        and run.manifest["method"] != "retriever"
        and "test" in run.manifest["scores"]
    ):
        _show_example(run)
