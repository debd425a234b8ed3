"""The report's line charts as SVG: scores by round and epoch, the reviewer's precision and recall, and losses."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sagkit.core.records import Record
from sagkit.metrics.results import METRIC_NAMES
from sagkit.runs.manifest import HistoryEntry, RunManifest
from sagkit.runs.round_table import SCORE_NAMES, ranking_score

COLOURS = ("#2563eb", "#d95f02", "#0f9d72", "#a23bb8", "#c2185b", "#7a6a00", "#0e7490", "#57534e")
_DASHES = {"solid": "-", "dashed": (0, (4, 2)), "dotted": (0, (1, 2))}


class ReportedRun(NamedTuple):
    """What the charts need from one run. `spread` is the result of `draft_spread`."""

    name: str
    manifest: RunManifest
    history: Sequence[HistoryEntry]
    spread: Mapping[str, list[tuple[float, float]]]

    def stage(self, name: str) -> list[HistoryEntry]:
        return [entry for entry in self.history if entry.stage == name]


class Series(NamedTuple):
    """One line of a chart. A dotted one is a baseline. With several runs, the colour is the run's instead."""

    label: str
    dash: str
    colour_index: int
    points: list[tuple[float, float]]


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    x: str
    y: str
    series: list[tuple[str, Series, str]]  # Each with its run's name and its colour.

    def svg(self) -> str:
        """The SVG holds no user text, so it is safe to embed unescaped. Runs' names go in the page's legend."""
        from matplotlib import rc_context
        from matplotlib.figure import Figure
        from matplotlib.ticker import MaxNLocator

        with rc_context({"svg.fonttype": "none", "svg.hashsalt": self.title, "font.size": 10, "text.usetex": False}):
            figure = Figure(figsize=(3.4, 2.3), layout="constrained")
            axes = figure.subplots()
            for _, series, colour in self.series:
                marker = "o" if series.dash != "dotted" and len(series.points) < 30 else ""
                x, y = zip(*series.points, strict=True)
                axes.plot(
                    x, y, color=colour, linewidth=1.8, linestyle=_DASHES[series.dash], marker=marker, markersize=4
                )
            axes.set(xlabel=self.x, ylabel=self.y)
            if self.x != "threshold":
                axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
            if not any(y for _, series, _ in self.series for _, y in series.points):
                axes.set_ylim(bottom=0)  # A line of zeros would be centred, with negative scores below it.
            axes.ticklabel_format(useOffset=False)
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(axis="y", color="#e7e5e4")
            figure.savefig(
                text := io.StringIO(), format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
            )
        return "<svg" + text.getvalue().partition("<svg")[2]


def _points(entries: Sequence[Record], x: str, y: str) -> list[tuple[float, float]]:
    return sorted((getattr(entry, x), getattr(entry, y)) for entry in entries if getattr(entry, y) is not None)


def _horizontal_line(value: float | None, beside: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    if value is None or not beside:
        return []
    margin = 0.2 * (len(beside) == 1)
    return [(beside[0][0] - margin, value), (beside[-1][0] + margin, value)]


def _by_round(run: ReportedRun, metric: str) -> Iterator[Series]:
    for colour_index, (split, dash) in enumerate((("test", "solid"), ("validation", "dashed"))):
        if (scores := run.manifest.scores.get(split)) and len(scores.rounds) > 1:
            yield Series(split, dash, colour_index, _points(scores.rounds, "round", metric))


def _by_epoch(run: ReportedRun, score: str) -> Iterator[Series]:
    points = _points(run.stage("generator"), "epoch", score)
    yield Series("the generator", "solid", 0, points)
    for entry in run.stage("retrieval"):
        yield Series("retrieval", "dotted", 1, _horizontal_line(getattr(entry, score), points))


def _self_training(run: ReportedRun, score: str) -> Iterator[Series]:
    rounds = run.stage("round")
    if rounds and score == ranking_score(rounds[0], run.manifest.settings["selection"]["metric"]):
        yield Series("validation", "solid", 0, _points(rounds, "epoch", score))


def _round_rows(run: ReportedRun) -> Iterator[Series]:
    rounds = run.stage("round")
    yield Series("rows kept", "solid", 0, _points([entry for entry in rounds if entry.step], "epoch", "rows"))
    yield Series("sources solved", "dashed", 1, _points([entry for entry in rounds if entry.epoch], "epoch", "solved"))


def _spread(run: ReportedRun) -> Iterator[Series]:
    yield Series("the last snapshot", "solid", 0, run.spread.get("snapshot", []))
    yield Series("retrieval", "dashed", 1, run.spread.get("retrieval", []))


def _detection(run: ReportedRun) -> Iterator[Series]:
    for entry in run.stage("selection"):
        yield Series("precision", "solid", 0, _points(entry.reviewer, "threshold", "precision"))
        yield Series("recall", "dashed", 1, _points(entry.reviewer, "threshold", "recall"))


def _loss(run: ReportedRun, stage: str) -> Iterator[Series]:
    curves = (entry.curve or [(entry.step, entry.loss)] for entry in run.stage(stage))
    yield Series("training loss", "solid", 0, [(step, loss) for curve in curves for step, loss in curve])
    yield Series("validation loss", "dashed", 1, _points(run.stage(stage), "step", "validation_loss"))


def charts_of(runs: Sequence[ReportedRun]) -> list[Chart]:
    """Every chart for which some run has figures."""
    charts = []

    def add(title: str, caption: str, x: str, y: str, series_of: Callable[..., Iterator[Series]], *key: str) -> None:
        series = [
            (run.name, curve, COLOURS[number if len(runs) > 1 else curve.colour_index])
            for number, run in enumerate(runs)
            for curve in series_of(run, *key)
            if curve.points
        ]
        if series:
            charts.append(Chart(title, caption, x, y, series))

    caption = "Round 0 trains on the answers that came with the data, and each later round adds verified drafts."
    for score, name in SCORE_NAMES.items():
        add(f"Validation {name} by round of self-training", caption, "round", name, _self_training, score)
    caption = "The rows that each round trained on, and the sources that it found a passing draft for."
    add("Rows by round of self-training", caption, "round", "rows", _round_rows)
    caption = "Round 0 is the first draft, and each later round rewrites it."
    for metric in ("pass_rate", "bleu", "exact_match"):
        name = METRIC_NAMES.get(metric, "pass@1")
        add(f"{name} by round", caption, "round", name, _by_round, metric)
    caption = "How well masking below the threshold finds the wrong tokens of round 0, on validation."
    add("The reviewer by threshold", caption, "threshold", "percent", _detection)
    caption = "The generator's greedy drafts of rows that it never trained on."
    add("Validation rows that pass", caption, "epoch", "pass@1", _by_epoch, "validation_pass_rate")
    add("Drafts of validation rows", caption, "epoch", "BLEU", _by_epoch, "validation_bleu")
    caption = "A score far above validation's means that the generator has memorised the training rows."
    add("Drafts of train rows", caption, "epoch", "BLEU", _by_epoch, "train_bleu")
    caption = "Training drafts, by the share of tokens that they have in common with the answer."
    add("The spread of draft quality", caption, "percent in common", "percent of rows", _spread)
    for stage in ("generator", "reviewer", "retriever"):
        caption = f"The mean per {'row' if stage == 'retriever' else 'token'}."
        add(f"The {stage}'s loss", caption, "step", "loss", _loss, stage)
    return charts
