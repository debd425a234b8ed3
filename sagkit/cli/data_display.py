"""Printing the catalogue, dataset descriptions and audits on the terminal."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sagkit.cli.display import show_field
from sagkit.core.progress import aligned, printable, warn

if TYPE_CHECKING:
    from datasets import DatasetDict

    from sagkit.models.audit import Audit, TokenizerAudit

_SPLITS = ("train", "validation", "test")
_FIELDS = (
    *("name", "about", "rows", "no answer", "columns", "languages", "protocol"),
    *("licence", "citation", "permission", "caution"),
)
_SHOWN_CHARACTERS = 600


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Numbers go to the right of their columns, and text to the left."""
    body = list(rows)
    lines = [header, *([f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in body)]
    numeric = [number for number, cell in enumerate(body[0]) if isinstance(cell, int)]
    print(printable("\n  ".join([title, *aligned(lines, numeric)])))
    print()


def _sizes(splits: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {split}" for split, count in splits.items())


def _languages(record: Mapping[str, Any]) -> str:
    target = record["target_language"] or "not named"
    return f"{record['source_language']} to {target}" if record["source_language"] else target


def show_saved(data: "DatasetDict", folder: Path, as_json: bool) -> None:
    from sagkit.data.overlap.draft_leaks import oracle_caution
    from sagkit.data.schema.record import record_of

    if caution := oracle_caution(record_of(data)):
        warn(caution)
    sizes = {str(split): len(rows) for split, rows in data.items()}
    if as_json:
        print(json.dumps({"dataset": str(folder), "splits": sizes, "steps": record_of(data)["steps"]}))
    else:
        print(printable(f"Saved {folder}: {_sizes(sizes)} rows."))


def show_catalogue(entries: Sequence[Mapping[str, Any]]) -> None:
    rows = (
        [
            entry["name"],
            " / ".join(f"{entry['splits'][split]:,}" if split in entry["splits"] else "-" for split in _SPLITS),
            _languages(entry),
            entry["protocol"],
            entry["licence"],
        ]
        for entry in entries
    )
    _table("Catalogue", ["name", " / ".join(_SPLITS), "languages", "protocol", "licence"], rows)
    _table("Cautions", ["name", ""], ([entry["name"], entry["caution"]] for entry in entries if entry["caution"]))
    print("`sagkit data show NAME` gives the citation, and `sagkit data get NAME -o DIR` the rows.")


def show_description(description: Mapping[str, Any]) -> None:
    """Show an entry of `list_data`, or what `describe_data` gives."""
    lines = {**description, "rows": _sizes(description["splits"]), "languages": _languages(description)}
    lines["columns"] = ", ".join(description.get("columns", ()))
    lines["no answer"] = _sizes({split: count for split, count in description.get("unanswered", {}).items() if count})
    for key in _FIELDS:
        if lines.get(key):
            show_field(key, str(lines[key]))
    for step in description.get("steps", ()):
        dropped = ", ".join(f"{count:,} {cause}" for cause, count in step["dropped"].items() if count)
        settings = step["settings"]
        if step["name"] == "merge":
            settings = settings | {"parts": [part["name"] for part in settings["parts"]]}
        show_field("step", f"{step['name']} {json.dumps(settings)}", dropped and f"; dropped {dropped}")
    if "examples" not in description:
        print("\nNothing was downloaded. To see rows, add --from DIR, or show what `sagkit data get` saves.")
    for split, rows in description.get("examples", {}).items():
        for row in rows:
            print()
            show_field(split, row["id"])
            for key in ("source", "target", "draft", "masked_draft"):
                if text := row.get(key):
                    rest = " ..." if len(text) > _SHOWN_CHARACTERS else ""
                    show_field(f"  {key.removesuffix('_draft')}", text[:_SHOWN_CHARACTERS], (rest, "dim"))


def _show_overlap(report: "Audit") -> None:
    overlaps = {f"{split} in train": counts for split, counts in report.overlap.items()}
    if report.test_in_validation:
        overlaps["test in validation"] = report.test_in_validation
    if not overlaps:
        print("There is one split, so nothing can leak yet. `sagkit data split` makes the others.\n")
        return
    parts = ("source", "target", "pair")
    rows = (
        [
            name,
            counts.rows,
            *(f"{getattr(counts, part):,} ({counts.near[part]:,})" for part in parts),
            counts.group,
            " ".join(counts.examples[:3]),
        ]
        for name, counts in overlaps.items()
    )
    title = f"Rows that another split also has: exactly (or at least {report.similarity:.0%} alike)"
    _table(title, ["", "rows", *parts, "group", "such as"], rows)


def _span(spread: Mapping[str, int]) -> str:
    return " / ".join(f"{length:,}" for length in spread.values())


def show_token_lengths(description: Mapping[str, Any]) -> None:
    """A histogram for each language of a crawled set."""
    for language, lengths in description.get("token_lengths", {}).items():
        bins, figures = lengths["histogram"], {key: lengths[key] for key in ("min", "median", "p95", "max")}
        rows = ([int(end), count, "#" * -(-40 * count // max(bins.values()))] for end, count in bins.items())
        title = f"{language}: min / median / 95th percentile / max tokens are {_span(figures)}"
        _table(title, ["tokens up to", "programs", ""], rows)


def _show_tokenizer(report: "TokenizerAudit") -> None:
    rows = (
        [
            split,
            tokens.as_shipped.changed_targets,
            tokens.in_sagkit.changed_targets,
            tokens.cut_sources,
            tokens.cut_targets,
            _span(tokens.target_tokens),
            repr("".join(tokens.as_shipped.lost_characters)),
        ]
        for split, tokens in report.splits.items()
    )
    cuts = [f"sources over {report.max_input_tokens}", f"targets over {report.max_output_tokens}"]
    header = ["", "changed as shipped", "in sagkit", *cuts, "target tokens", "lost as shipped"]
    _table(f"The tokenizer of {report.name}: targets that it changes, and texts that are cut", header, rows)


def show_audit(report: "Audit") -> None:
    _show_overlap(report)
    repeats, broken = report.duplicates, report.unparsable
    rows = (
        [
            split,
            count,
            f"{repeats[split].exact:,} ({repeats[split].near:,})",
            broken[split].rows if broken else "not checked",
            *map(_span, report.lengths[split].values()),
        ]
        for split, count in report.splits.items()
    )
    header = ["", "rows", "duplicates (or near)", "do not parse", "source characters", "target characters"]
    _table("Within each split; lengths are min / median / 95th percentile / max", header, rows)
    if unanswered := {split: count for split, count in report.unanswered.items() if count}:
        print(f"{_sizes(unanswered)} rows have no answer, and count in no figure for targets.\n")
    if report.tokenizer:
        _show_tokenizer(report.tokenizer)
    if not broken:
        print("The data records no language. To check that targets parse, add --language.")
