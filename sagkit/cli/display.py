"""Printing traces and training results on the terminal. Users' text is never read as markup or control codes."""

from typing import TYPE_CHECKING

from sagkit.cli.score_display import show_evaluation
from sagkit.core.progress import aligned, format_score, printable
from sagkit.languages.equivalence import is_reference
from sagkit.pages.highlighting import highlight

if TYPE_CHECKING:
    from sagkit.inference.traces import Round, Trace
    from sagkit.runs.run import Run
    from sagkit.runs.run_folder import StoredPrediction

_LABEL_WIDTH = 13


def show_field(label: str, *parts: str | tuple[str, str]) -> None:
    """Print a labelled line. A part is text, or text and a style; its later lines are indented to match."""
    from rich.console import Console
    from rich.text import Text

    line = Text.assemble((f"{label:<{_LABEL_WIDTH}}", "bold"))
    for part in parts:
        text, style = (part, "") if isinstance(part, str) else part
        line.append(printable(text).replace("\n", "\n" + " " * _LABEL_WIDTH), style)
    Console(soft_wrap=True).print(line)


def _show_attempt(round_: "Round") -> None:
    if round_.attempt and round_.attempt.finding:
        show_field("  tested" if round_.attempt.verdict else "  reviewed", round_.attempt.finding)
    if round_.written != round_.output:
        show_field("", ("(an earlier candidate is better, and is kept)", "dim"))


def show_trace(trace: "Trace") -> None:
    first, *rewrites = trace.rounds
    show_field("source", trace.source)
    show_field("round 0")
    if first.draft is not None:
        show_field("  retrieved", first.draft)
    show_field("  written", first.output)
    _show_attempt(first)
    for number, round_ in enumerate(rewrites, start=1):
        show_field(f"round {number}")
        if round_.attempt and not round_.mask_spans:
            label = "  searched" if round_.attempt.searched else "  sampled"
            if (earlier := trace.first_writing(round_.written)) != number:
                show_field(label, (f"(the same as in round {earlier})", "dim"))
                continue
            show_field(label, round_.written)
        else:
            show_field("  draft", *highlight(round_.draft or "", round_.mask_spans, "red underline"))
            show_field("  masked", round_.masked_draft or "" if round_.mask_spans else ("(nothing)", "dim"))
            show_field("  rewrite", ("(unchanged)", "dim") if round_.written == round_.draft else round_.written)
        _show_attempt(round_)
    show_field("answer", (f"(after round {trace.answered_in})\n", "dim"), (trace.prediction, "green"))
    if trace.outcome:
        show_field(trace.outcome.source.verdict, trace.outcome.source.words)
    print()


def _show_example(run: "Run") -> None:
    rows = run.folder.stored_predictions("test")

    def is_right(row: "StoredPrediction", round_: "Round") -> bool:
        return not round_.output_cut and is_reference(round_.output, row.references, "python")

    changed = [row for row in rows if is_right(row, row.trace.rounds[0]) != is_right(row, row.trace.answer)]
    mended = [row.trace for row in changed if is_right(row, row.trace.answer)]
    broken = len(changed) - len(mended)
    masked = [row.trace for row in rows if any(round_.mask_spans for round_ in row.trace.rounds)]
    which = "that it mended" if mended else "with a mask" if masked else "of all"
    print(f"On the synthetic test rows, refinement mended {len(mended)} and broke {broken}. The first row {which}:\n")
    show_trace((mended or masked or [rows[0].trace])[0])


def _show_rounds(run: "Run") -> None:
    from sagkit.runs.round_table import round_table

    if table := round_table(run.record, run.folder.history()):
        print(*aligned(table, right=range(1, len(table[0]) - 1)), sep="\n")
        print(printable(" ".join(run.record.selection_reasons)), end="\n\n")


def show_run(run: "Run") -> None:
    """Print the end of training: the scores, the reviewer's figures and, for the demo, a trace."""
    print(printable(f"{run.path} finished in {run.record.seconds / 60:.1f} minutes.\n"))
    _show_rounds(run)
    for result in run.record.scores.values():
        show_evaluation(result)
        print()
    for found in filter(None, (entry.chosen_detection for entry in run.folder.history())):
        precision, recall = format_score(found.precision, 1), format_score(found.recall, 1)
        print(
            f"reviewer on validation: precision {precision}, recall {recall} "
            f"({found.wrong_tokens:,} of {found.tokens:,} tokens were wrong)\n"
        )
    if run.record.data.name == "demo" and run.record.method != "retriever" and "test" in run.record.scores:
        _show_example(run)
