"""The figures that say whether a dataset is any good. The dataset page and the dataset card both show these."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from datasets import Dataset, DatasetDict

from sagkit.cards.authorship import Authorship, authorship_of
from sagkit.cards.bars import BarChart, counted, percent, shares
from sagkit.cards.diversity import diversity_charts
from sagkit.cards.origins import row_licences
from sagkit.cards.privacy import redact
from sagkit.cards.yield_charts import Verdicts, funnel_charts, step_charts, verdicts_of
from sagkit.data.schema.judgements import FAILED, rows_by_source
from sagkit.data.schema.record import record_of
from sagkit.data.schema.rows import column, quantiles


class SplitSize(NamedTuple):
    """Lengths are the median, the 95th percentile and the longest, in characters."""

    rows: int
    sources: int
    unanswered: int
    source_lengths: str
    answer_lengths: str


class Section(NamedTuple):
    title: str
    text: str
    charts: Sequence[BarChart]


class Quality(NamedTuple):
    """`headline` has a few figures, each with the words that follow it. `warnings` are sentences."""

    splits: dict[str, SplitSize]
    headline: list[tuple[str, str]]
    warnings: list[str]
    authorship: Authorship
    sections: list[Section]
    has_verdicts: bool


def _lengths(texts: Sequence[str]) -> str:
    return "{median:,} / {p95:,} / {max:,}".format(**quantiles(list(map(len, texts)))) if texts else "none"


def _size(rows: Dataset, sources: int) -> SplitSize:
    answers = [target for target in column(rows, "target") if target.strip()]
    return SplitSize(len(rows), sources, len(rows) - len(answers), _lengths(column(rows, "source")), _lengths(answers))


def _headline(rows: int, authorship: Authorship, verdicts: Sequence[Verdicts]) -> list[tuple[str, str]]:
    figures = [(f"{rows:,}", "row" if rows == 1 else "rows"), (percent(authorship.answers, rows), "have an answer")]
    for noun, words in (("draft", "sources got a passing draft"), ("answer", "checked answers pass")):
        # Several rounds, or several merged datasets, have no one rate.
        if len(found := [own.summary for own in verdicts if (own.noun, own.split) == (noun, "train")]) == 1:
            solved, attempted = found[0].solved, found[0].attempted
            figures += [(percent(solved, attempted), f"of {attempted:,} train {words}")] * bool(attempted)
    return figures


def _warnings(rows: int, authorship: Authorship) -> list[str]:
    warnings = []
    if blank := rows - authorship.answers:
        verb = "has" if blank == 1 else "have"
        warnings.append(f"{blank:,} of the {counted(rows, 'row')} {verb} no answer, and cannot be trained on.")
    if failed := authorship.verdicts[FAILED]:
        warnings.append(f"{failed:,} of the {counted(authorship.answers, 'answer')} failed when checked.")
    if failed := authorship.failed_references:
        warnings.append(f"{counted(failed, 'further reference')} failed when checked.")
    return warnings


def _section(title: str, text: str, charts: Iterable[BarChart]) -> Section:
    return Section(title, text, [chart for chart in charts if chart.bars])


def quality_of(data: DatasetDict, *, names_rows: bool = False) -> Quality:
    """Measure `data`, whose splits must have rows. Only with `names_rows` may a label be a row's file or group."""
    record = redact(record_of(data))
    firsts = {str(split): [numbers[0] for numbers in rows_by_source(rows)] for split, rows in data.items()}
    splits = {split: _size(data[split], len(numbers)) for split, numbers in firsts.items()}
    rows, main = sum(size.rows for size in splits.values()), "train" if "train" in data else next(iter(firsts))
    authorship, verdicts = authorship_of(data.values(), record), verdicts_of(data, record)
    licences = shares({redact(name) or "none known": count for name, count in row_licences(data).items()})
    sections = [
        _section("Yield", "", [*funnel_charts(record), *step_charts(record)]),
        *(_section(own.title, own.text, own.charts()) for own in verdicts),
        _section(
            "Authors, checks and licences",
            "",
            [
                *authorship.charts(),
                BarChart("The rows' licences", "The terms of each row's source still apply to it.", "rows", licences),
            ],
        ),
        _section(
            f"Diversity of the {main} split",
            "",
            diversity_charts(data[main].select(firsts[main]), record, names_rows=names_rows),
        ),
    ]
    shown = [section for section in sections if section.charts]
    headline, has_verdicts = _headline(rows, authorship, verdicts), bool(verdicts or authorship.caveats)
    return Quality(splits, headline, _warnings(rows, authorship), authorship, shown, has_verdicts)
