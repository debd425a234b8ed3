"""The table of a self-training run's rounds, for the terminal, the report and the model card."""

from collections.abc import Sequence

from sagkit.runs.manifest import HistoryEntry, RunManifest

_SCORES = {"validation_pass_rate": "validation pass@1", "validation_bleu": "validation BLEU"}


def round_table(manifest: RunManifest, history: Sequence[HistoryEntry]) -> list[list[str]]:
    """A header, and a row for each round. It is empty for any other method."""
    if not (rounds := sorted((own for own in history if own.stage == "round"), key=lambda own: own.epoch)):
        return []
    key = next((key for key in _SCORES if getattr(rounds[0], key) is not None), next(iter(_SCORES)))
    table = [["round", "sources drafted", "solved", "rows kept", _SCORES[key], "minutes", ""]]
    for entry in rounds:
        drafting = [f"{entry.drafted:,}", f"{entry.solved:,}"] if entry.epoch else ["", ""]
        score = "" if (value := getattr(entry, key)) is None else f"{value:.1f}"
        remark = "chosen" if entry.epoch == manifest.kept_round else "" if entry.step else "not trained"
        rows = f"{entry.rows:,}" if entry.step else ""
        table.append([str(entry.epoch), *drafting, rows, score, f"{entry.minutes:.1f}", remark])
    return table
