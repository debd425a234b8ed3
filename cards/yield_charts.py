"""Charts of what a dataset's steps yielded: the funnel, pass rates by length, and the commonest failures."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from datasets import DatasetDict

from sagkit.cards.bars import Bar, BarChart, counted, listed, percent, shares
from sagkit.cards.origins import all_steps, merged_parts
from sagkit.cards.privacy import redact
from sagkit.data.schema.judgements import HAS_ANSWER
from sagkit.data.schema.record import DatasetRecord, Step
from sagkit.data.schema.rows import cells
from sagkit.data.yields import LengthBin, VerdictSummary, accept_summary, funnel, summarize, verify_summary


class Verdicts(NamedTuple):
    """The verdicts on one split's programs, whose `noun` is "draft" or "answer". `place` tells several apart."""

    noun: str
    split: str
    place: str
    summary: VerdictSummary

    @property
    def title(self) -> str:
        return f"Verdicts on the {self.split} {self.noun}s{self.place}"

    @property
    def text(self) -> str:
        own, noun = self.summary, self.noun
        text = (
            f"Of {counted(own.programs, noun)}, {own.passed:,} passed ({percent(own.passed, own.programs)}), "
            f"{own.failed:,} failed and {own.unverified:,} could not be verified."
        )
        if own.programs > own.attempted:
            text += (
                f" Of the {counted(own.attempted, 'source')} tried, {own.solved:,} had a passing {noun} "
                f"({percent(own.solved, own.attempted)}), and the first {noun} passed for {own.solved_at_once:,} "
                f"({percent(own.solved_at_once, own.attempted)})."
            )
        return text

    def charts(self) -> list[BarChart]:
        own, noun, unit = self.summary, self.noun, f"{self.noun}s"
        lengths = [_length_bar(bin_, noun) for bin_ in own.by_length]
        unanswered = {why: count for why, count in own.skip_reasons.items() if why != HAS_ANSWER}
        failures, reasons, skips = map(shares, (own.failures, own.unverified_reasons, unanswered))
        return [
            BarChart("Pass rate by source length", f"Sources with a passing {noun}.", "sources", lengths),
            BarChart("The commonest failures", f"The {unit} that failed.", unit, failures, is_loss=True),
            BarChart(f"Why {unit} were unverified", "They may be right or wrong.", unit, reasons, is_loss=True),
            BarChart("Why sources were skipped", f"They had no {noun} to judge.", "sources", skips, is_loss=True),
        ]


def _length_bar(bin_: LengthBin, noun: str) -> Bar:
    shortest, longest = bin_.min_characters, bin_.max_characters
    label = f"{shortest:,} to {longest:,} characters" if longest else f"{shortest:,} characters or more"
    detail = f"{bin_.passed:,} of {counted(bin_.programs, noun)} passed" if bin_.programs > bin_.sources else ""
    return Bar(label, bin_.solved, bin_.sources, detail)


def _recorded_verdicts(steps: Sequence[Step], place: str = "") -> Iterator[Verdicts]:
    """Those of the `verify` steps, and of the steps of any merged datasets, in the order in which they ran."""
    several = sum(step["name"] == "verify" for step in steps) > 1
    for number, step in enumerate(steps, start=1):
        for part in merged_parts(step):
            yield from _recorded_verdicts(part["steps"], f" of {part['name']}")
        if summary := verify_summary(step):
            for noun, by_split in (("draft", summary.drafts), ("answer", summary.answers)):
                where = place + f", at step {number}" * several
                yield from (Verdicts(noun, split, where, own) for split, own in by_split.items() if own.sources)


def _verdicts_in_rows(data: DatasetDict) -> Iterator[Verdicts]:
    """The drafts that `accept` kept are no sample, so neither they nor the answers made of them give a pass rate."""
    for noun, name in (("draft", "draft"), ("answer", "target")):
        for split, rows in data.items():
            if noun == "answer" and "target_model" in rows.column_names:
                rows = rows.select([number for number, model in enumerate(cells(rows, "target_model")) if not model])
            if len(rows) and any(cells(rows, f"{name}_verdict")):
                summary = summarize(rows, name, "it was not checked")
                yield Verdicts(noun, str(split), "", VerdictSummary.read(redact(summary.as_dict()), "The dataset"))


def verdicts_of(data: DatasetDict, record: DatasetRecord) -> list[Verdicts]:
    """The record counts the dropped rows too. The rows' own columns serve where it has no figures."""
    return list(_recorded_verdicts(record["steps"])) or list(_verdicts_in_rows(data))


def funnel_charts(record: DatasetRecord, place: str = "") -> Iterator[BarChart]:
    """The dataset's funnel, after those of any merged datasets that lost sources."""
    for part in (part for step in record["steps"] for part in merged_parts(step)):
        yield from funnel_charts(part, f" in {part['name']}")
    stages = funnel(record)
    if len(stages) > 1 and (not place or any(stage.lost for stage in stages)):
        most = max(stage.sources for stage in stages)
        bars = [Bar(own.label, own.sources, most, f"Lost: {listed(own.lost)}" * bool(own.lost)) for own in stages]
        caption = "The training sources that were left after each step, and why the others went."
        yield BarChart(f"From sources to kept rows{place}", caption, "sources", bars)


def step_charts(record: DatasetRecord) -> list[BarChart]:
    """What `merge`, `extract` and `accept` counted besides rows, summed over the steps of each kind."""
    parts = [part for step in record["steps"] for part in merged_parts(step)]
    sizes = [sum(part["rows"].values()) for part in parts]
    merged = [Bar(str(part["name"]), size, sum(sizes)) for part, size in zip(parts, sizes, strict=True)]
    files, drafts = Counter[str](), Counter[str]()
    for step in all_steps(record["steps"]):
        if step["name"] == "extract":
            files.update(step.get("summary", {}).get("skipped_files", {}))
        if summary := accept_summary(step):
            drafts.update({"became an answer": summary.answers, "became a further reference": summary.references})
            drafts.update({f"left out: {why.replace('_', ' ')}": count for why, count in summary.left_out.items()})
    skipped = shares({why.replace("_", " "): count for why, count in files.items()})
    return [
        BarChart("The merged datasets", "The rows that each brought.", "rows", merged),
        BarChart("Files that were skipped", "No function was taken from them.", "files", skipped, is_loss=True),
        BarChart(
            "What became of the drafts", "Only a few different ones are kept for a source.", "drafts", shares(drafts)
        ),
    ]
