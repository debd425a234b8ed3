"""The table of a self-training run's rounds, for the terminal, the report and the model card."""

from collections.abc import Sequence

from sagkit.runs.manifest import HistoryEntry, RunManifest

SCORE_NAMES = {
    "validation_pass_rate": "pass@1",
    "validation_bleu": "BLEU",
    "validation_exact_match": "exact match",
    "validation_loss": "loss",
}


def ranking_score(entry: HistoryEntry, metric: str) -> str:
    """The field of a round's `entry` that ranks it, when `selection.metric` is `metric`."""
    if metric == "auto":
        metric = "bleu" if entry.validation_pass_rate is None else "pass_rate"
    return f"validation_{metric}"


def round_table(manifest: RunManifest, history: Sequence[HistoryEntry]) -> list[list[str]]:
    """A header, and a row for each round. It is empty for any other method."""
    if not (rounds := sorted((own for own in history if own.stage == "round"), key=lambda own: own.epoch)):
        return []
    key = ranking_score(rounds[0], manifest.settings["selection"]["metric"])
    table = [["round", "sources drafted", "solved", "rows kept", f"validation {SCORE_NAMES[key]}", "minutes", ""]]
    for entry in rounds:
        drafting = [f"{entry.drafted:,}", f"{entry.solved:,}"] if entry.epoch else ["", ""]
        score = "" if (value := getattr(entry, key)) is None else f"{value:.{3 if 'loss' in key else 1}f}"
        remark = "chosen" if entry.epoch == manifest.kept_round else "" if entry.step else "not trained"
        rows = f"{entry.rows:,}" if entry.step else ""
        table.append([str(entry.epoch), *drafting, rows, score, f"{entry.minutes:.1f}", remark])
    return table
