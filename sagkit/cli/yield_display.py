"""Printing what each step of a pipeline yielded."""

from collections.abc import Iterator, Mapping, Sequence

from sagkit.core.progress import aligned, printable
from sagkit.data.schema.record import Step
from sagkit.data.yields import VerdictSummary, accept_summary, verify_summary

_SHOWN_REASONS = 4


def _counts(counts: Mapping[str, int]) -> str:
    named = [f"{reason} ({count:,})" for reason, count in counts.items() if count]
    return "; ".join(named[:_SHOWN_REASONS] + ["..."] * (len(named) > _SHOWN_REASONS))


def _share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / max(whole, 1):.1%})"


def _verdict_lines(what: str, split: str, counts: VerdictSummary) -> Iterator[str]:
    if counts.programs:
        passed = _share(counts.passed, counts.programs)
        yield f"{split} {what}: {passed} passed, {counts.failed:,} failed and {counts.unverified:,} are unverified."
    if counts.programs > counts.attempted:
        solved = _share(counts.solved, counts.attempted)
        yield f"  solved: {solved} of the drafted sources, {counts.solved_at_once:,} of them by their first draft"
    reasons = {"failed": counts.failures, "unverified": counts.unverified_reasons}
    for name, own in (reasons | ({"no draft": counts.skip_reasons} if what == "drafts" else {})).items():
        if own and split == "train":
            yield f"  {name}: {_counts(own)}"


def show_yields(steps: Sequence[Step], sources: int) -> None:
    """A table of the training sources that each step left of the first `sources`, and then any verdicts."""
    table, lines = [["step", "sources", "rows", ""], ["input", f"{sources:,}", "", ""]], list[str]()
    for step in steps:
        rows, detail = step["rows"].get("train", 0), _counts(step["dropped"])
        detail = detail and f"dropped: {detail}"
        if verified := verify_summary(step):
            for what, splits in (("drafts", verified.drafts), ("answers", verified.answers)):
                lines += (line for split, counts in splits.items() for line in _verdict_lines(what, split, counts))
            if drafts := verified.drafts.get("train"):
                detail = f"with a draft: {drafts.attempted:,}; with one that passes: {drafts.solved:,}"
        if accepted := accept_summary(step):
            lines.append(f"Accepted {accepted.answers:,} answer(s) and {accepted.references:,} further reference(s).")
            lines += [f"  drafts left out: {_counts(accepted.left_out)}"] * bool(accepted.left_out)
        table.append([step["name"], f"{step.get('sources', rows):,}", f"{rows:,}", detail])
    print(printable("\n".join([*(aligned(table, right=(1, 2)) if sources else ()), *lines])))
