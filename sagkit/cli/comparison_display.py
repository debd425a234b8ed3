"""Printing a comparison of systems as a terminal table, Markdown or LaTeX, with their names escaped."""

import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from sagkit.cli.score_display import LABELS
from sagkit.core.progress import aligned, printable

if TYPE_CHECKING:
    from sagkit.metrics.results import Comparison, SeedMeans, SystemScores

Format = Annotated[Literal["table", "markdown", "latex", "json"], typer.Option("--format")]
_LATEX_WORDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "|": "bar", "<": "less", ">": "greater"}
_COSTS = {"candidates": ("candidates a row", 2), "tokens": ("tokens a row", 0), "seconds": ("seconds", 0)}
_Rows = Sequence[Sequence[str]]


def _name(system: "SystemScores | SeedMeans") -> str:
    return printable(" ".join(system.name.split())) + (" (oracle)" if system.oracle else "")


def _rows(result: "Comparison") -> list[list[str]]:
    rows = [["Metric", "System", "Score [95% interval]", "Difference [95% interval]", "p"]]
    for metric in result.metrics:
        for system in result.systems:
            score = "{:.2f} [{:.2f}, {:.2f}]".format(system.metrics()[metric], *system.intervals[metric])
            versus = ["baseline", ""]
            if gap := (system.against_baseline or {}).get(metric):
                versus = ["{:+.2f} [{:+.2f}, {:+.2f}]".format(gap.difference, *gap.interval), f"{gap.p_value:.3g}"]
            against = printable(f" (against {' '.join(system.against.split())})") if system.against else ""
            rows.append([LABELS.get(metric, metric), _name(system) + against, score, *versus])
        for mean in result.means:
            score = "{mean:.2f} (sd {sd:.2f})".format(**getattr(mean, metric))
            rows.append([LABELS.get(metric, metric), f"{_name(mean)}, mean of {mean.seeds} seeds", score, "", ""])
    for key, (label, digits) in _COSTS.items():
        rows += [
            [label, _name(system), f"{getattr(system.cost, key):.{digits}f}", "", ""]
            for system in result.systems
            if system.cost
        ]
    return rows


def _table(rows: _Rows, signature: str) -> list[str]:
    return [*aligned(rows), signature]


def _markdown(rows: _Rows, signature: str) -> list[str]:
    escaped = [[row[0], re.sub(r"[!-,:-@\[-`{-~]", r"\\\g<0>", row[1]), *row[2:]] for row in rows]
    lines = [f"| {' | '.join(row)} |" for row in escaped]
    return [lines[0], "|---|---|--:|--:|--:|", *lines[1:], "", f"`{signature}`"]


def _in_latex(text: str) -> str:
    def escape(match: re.Match[str]) -> str:
        return rf"\text{_LATEX_WORDS[match[0]]}{{}}" if match[0] in _LATEX_WORDS else "\\" + match[0]

    return re.sub(r"[\\~^|<>&%$#_{}]", escape, text)


def _latex(rows: _Rows, signature: str) -> list[str]:
    lines = [" & ".join(map(_in_latex, row)) + r" \\" for row in rows]
    table = [r"\hline", lines[0], r"\hline", *lines[1:], r"\hline"]
    return [f"% {signature}", r"\begin{tabular}{llrrr}", *table, r"\end{tabular}"]


def show_comparison(result: "Comparison", form: str) -> None:
    if form == "json":
        return print(json.dumps(result.as_dict(), indent=2))
    render = {"table": _table, "markdown": _markdown, "latex": _latex}[form]
    return print("\n".join(render(_rows(result), result.signature)))
