"""Conversion of other row formats to a source and a target: chats, Alpaca, benchmarks, Spider and templates."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note
from sagkit.data.schema.chat import Turn, history_turns, read_turns
from sagkit.data.schema.columns import (
    DATABASE_COLUMNS,
    KNOWN_PAIRS,
    QUERY_COLUMNS,
    TEMPLATE_PART,
    Columns,
    RawRow,
    folded,
)
from sagkit.data.schema.layouts import LANGUAGE, converted, layout_of
from sagkit.data.schema.raw_rows import RawRows
from sagkit.data.schema.stored_columns import is_null
from sagkit.data.schema.text import checked_text, source_key
from sagkit.languages.replies import extract_code

_CHATS = ("messages", "conversations", "conversation")
_ESCAPES = {"{{": "{", "}}": "}", "\\n": "\n", "\\t": "\t", "\\\\": "\\"}
_MISSING = object()
_GROUP_COPY = "copied group"


class PlainRows(NamedTuple):
    """Rows whose source and target are texts, the `Columns` that name those, and any language that they show."""

    splits: dict[str, RawRows]
    columns: Columns
    language: str | None


def _cell(values: Any, path: str) -> Any:
    """A column's value. Dots reach inside objects and lists."""
    if isinstance(values, list):
        values = {str(place): value for place, value in enumerate(values)}
    if not isinstance(values, Mapping):
        return _MISSING
    cells = {folded(name): value for name, value in values.items()} | dict(values)
    first, dot, rest = path.partition(".")
    whole = cells.get(path, cells.get(folded(path), _MISSING))
    return _cell(cells.get(first, cells.get(folded(first))), rest) if whole is _MISSING and dot else whole


def _with_values(row: RawRow, **values: Any) -> RawRow:
    return RawRow(row.place, {**row.values, **values})


def _fill_template(template: str, row: RawRow) -> str:
    def part(match: re.Match[str]) -> str:
        if (value := _cell(row.values, match[1]) if match[1] else _ESCAPES[match[0]]) is _MISSING:
            raise SagkitError(f"{row.place} has no column {match[1]!r} for --source-template: {list(row.values)[:20]}.")
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            return (" " if "token" in folded(match[1]) else "\n").join(value)
        return value if isinstance(value, str) else "" if value is None else json.dumps(value, default=str)

    return TEMPLATE_PART.sub(part, template)


def _conversation(row: RawRow, names: Mapping[str, str]) -> list[Turn]:
    """The turns of a row that is a chat, or a prompt and completion, or Alpaca's."""
    values = {key: row.values.get(name) for key, name in names.items()}
    turns = [Turn("system", system)] if isinstance(system := values.get("system"), str) and system else []
    if chat := next((key for key in _CHATS if key in names), None):
        return turns + read_turns(values[chat], row.place)
    asked, answer = ("instruction", "output") if "instruction" in names else ("prompt", "completion")
    turns += history_turns(values.get("history"), row.place) if asked == "instruction" else []
    for role, key in (("user", asked), ("user", "input" if asked == "instruction" else ""), ("assistant", answer)):
        if isinstance(value := values.get(key), list) and (value or key == asked):
            turns += read_turns(value, row.place)
        elif key == asked or (value if key == "input" else not is_null(value) and value != []):
            turns.append(Turn(role, checked_text(value, repr(key), row.place)))
    return turns


def _from_conversations(splits: Mapping[str, RawRows], language: str | None, where: str) -> dict[str, RawRows]:
    """The source is everything before the last answer. A system prompt that all rows share is left out."""
    names = {split: rows.folded_names for split, rows in splits.items()}
    chats = [split for split in splits if not names[split].keys().isdisjoint((*_CHATS, "instruction", "prompt"))]
    systems, joined, first_joined = set[tuple[str, ...]](), 0, ""
    for turns in (_conversation(row, names[split]) for split in chats for row in splits[split]):
        systems.add(tuple(text for role, text in turns if role == "system"))
        if len(systems) > 1:
            break
    if len(systems) == 1 and any(systems):
        note(f"{where}: every row has the same system prompt, so it is left out of the sources.")

    def plain(row: RawRow, names: Mapping[str, str]) -> RawRow:
        nonlocal joined, first_joined
        turns = _conversation(row, names)
        answer = turns.pop().text if turns[-1].role == "assistant" else None
        source = "\n\n".join(text for role, text in turns if role != "system" or len(systems) > 1)
        if answer is None:
            # A chat may stop before its answer, as at a tool call. The other layouts may have it under another name.
            is_unanswered = not names.keys().isdisjoint((*_CHATS, "completion", "output"))
            return _with_values(row, source=source, **{"target": ""} if is_unanswered else {})
        if answer.count("```") > 3:
            joined, first_joined = joined + 1, first_joined or row.place
        return _with_values(row, source=source, target=extract_code(answer, language, source))

    result = {**splits, **{split: RawRows(plain(row, names[split]) for row in splits[split]) for split in chats}}
    if joined:
        note(
            f"{joined:,} answer(s) have several code blocks, such as {first_joined}. Their targets join the blocks "
            "that make the program, and leave out examples of use and other languages."
        )
    return result


def _texts_in(row: RawRow, name: str) -> list[str]:
    """The cell, if it is a list of texts."""
    cell = row.values.get(name)
    return cell if isinstance(cell, list) and all(isinstance(item, str) for item in cell) else []


def _holds_tokens(rows: RawRows, name: str, source_is_listed: bool, where: str) -> bool:
    """Whether a target's lists are its tokens, and not its references."""
    if source_is_listed or "token" in folded(name):
        return True

    def items() -> Iterator[str]:
        return (item for row in rows for item in _texts_in(row, name))

    if any(re.fullmatch(r"[^\w\s]{1,2}", item) for item in items()):
        return not any(re.search(r"\S\s+\S", item) for item in items())
    if all(re.fullmatch(r"\w+", item) for item in items()) and any(_texts_in(row, name)[1:] for row in rows):
        raise SagkitError(
            f"{where}: {name} could hold tokens or references. Rename it to code_tokens or to references."
        )
    return False


def _lifted(row: RawRow, path: str) -> RawRow:
    return row if (cell := _cell(row.values, path)) is _MISSING else _with_values(row, **{path: cell})


def _unlisted(row: RawRow, name: str, joins: bool, has_references: bool) -> RawRow:
    if not (texts := _texts_in(row, name)):
        return row
    more = {} if joins or has_references else {"references": texts}
    return _with_values(row, **{name: " ".join(texts) if joins else texts[0]}, **more)


def _flattened(rows: RawRows, columns: Columns, where: str) -> RawRows:
    """The rows with each wanted column at the top, and as text."""
    names, source_is_listed = rows.folded_names, False
    for ours, theirs in columns.required.items():
        name = theirs if theirs in next(iter(rows.shapes)) else names.get(folded(theirs), theirs)
        if folded(theirs) not in names and "." in theirs:
            rows = RawRows(_lifted(row, theirs) for row in rows)
        if ours != "group" and any(_texts_in(row, name) for row in rows):
            joins = ours == "source" or _holds_tokens(rows, name, source_is_listed, where)
            source_is_listed = ours == "source"
            rows = RawRows(_unlisted(row, name, joins, "references" in names) for row in rows)
    return rows


def _check_nested(splits: Mapping[str, RawRows], columns: Columns, where: str) -> None:
    """Refuse a name with dots that no row has, and say what its object holds."""
    for theirs in (name for name in columns.required.values() if "." in name):
        inner = _cell(next(chain(*splits.values())).values, outer := theirs.rpartition(".")[0])
        if isinstance(inner, Mapping) and all(_cell(row.values, theirs) is _MISSING for row in chain(*splits.values())):
            raise SagkitError(f"{where} has no column {theirs!r}. {outer} holds {str(list(inner))[:300]}.")


def _without_language(splits: Mapping[str, RawRows]) -> tuple[dict[str, RawRows], str | None]:
    """Converted rows, and the language that they all name."""
    languages = {row.values[LANGUAGE] for rows in splits.values() for row in rows}
    return {
        split: RawRows(
            RawRow(place, {name: cell for name, cell in row.items() if name != LANGUAGE}) for place, row in rows
        )
        for split, rows in splits.items()
    }, languages.pop() if len(languages) == 1 else None


def _refuse_lost_input(splits: Mapping[str, RawRows], columns: Columns) -> None:
    """Alpaca's instruction is often meaningless without its input."""
    if folded(columns.source) != "instruction" or "input" in map(folded, columns.required.values()):
        return
    for place, values in (row for rows in splits.values() for row in rows):
        if isinstance(text := _cell(values, "input"), str) and text.strip():
            raise SagkitError(
                f"{place} has an input, which the source would lack. In place of --source-column, give "
                r"--source-template '{instruction}\n\n{input}', or '{instruction}' to leave the input out."
            )


def _text_to_sql(columns: Columns, names: set[str], where: str) -> Columns:
    """Spider's and BIRD's columns, for the sides that were not named."""
    if "question" not in names or names.isdisjoint(DATABASE_COLUMNS):
        return columns
    if columns.template is None and not names.isdisjoint([*_CHATS, *(asked for asked, _ in KNOWN_PAIRS)]):
        return columns  # The dataset already wraps the question in a prompt.
    if columns.source == "source" and columns.template is None and "source" not in names:
        template = r"{schema}\n{question}" + r"\n{evidence}" * ("evidence" in names)
        note(f"{where}: the source is the question alone. For its tables too, add --source-template '{template}'.")
        columns = replace(columns, source="question")
    if columns.target == "target" and names.isdisjoint(("target", "references")):
        columns = replace(columns, target=next((name for name in QUERY_COLUMNS if name in names), "target"))
    return columns


def _with_group(row: RawRow, name: str) -> RawRow:
    """The row with a copy of a cell that has another job too. A source or target gives a hash, to keep it private."""
    if (value := _cell(row.values, name)) is _MISSING or value is None:
        return row
    if folded(name) not in DATABASE_COLUMNS:
        value = hashlib.sha256(source_key(str(value)).encode(errors="replace")).hexdigest()[:12]
    return _with_values(row, **{_GROUP_COPY: value})


def plain_rows(given: Mapping[str, Iterable[RawRow]], columns: Columns, where: str) -> PlainRows:
    """Convert the rows to plain source and target texts."""
    splits = {split: rows for split, own in given.items() if (rows := RawRows(own))}
    names = {name for rows in splits.values() for name in rows.folded_names}
    columns = _text_to_sql(columns, names, where)
    language = "sql" if columns.target in QUERY_COLUMNS and not names.isdisjoint(DATABASE_COLUMNS) else None
    is_unnamed = columns.source == "source" and columns.target in ("target", None)
    if (template := columns.template) is not None:
        columns = replace(columns, source="templated source", template=None)
        splits = {
            split: RawRows(_with_values(row, **{columns.source: _fill_template(template, row)}) for row in rows)
            for split, rows in splits.items()
        }
    if is_unnamed and (layout := layout_of(names)):
        splits = {split: RawRows(converted(rows, layout, columns.language)) for split, rows in splits.items()}
        splits, language = _without_language(splits)
    elif is_unnamed and template is None and "source" not in names:
        if KNOWN_PAIRS[-1][0] in names:
            source, target = KNOWN_PAIRS[-1]
            columns = replace(
                columns, source=source, target=columns.target and (target if target in names else "target")
            )
        elif "target" not in names:
            splits = _from_conversations(splits, columns.language, where)
    _refuse_lost_input(splits, columns)
    taken = {folded(name) for name in (columns.source, columns.target or "", *DATABASE_COLUMNS)}
    if (group := columns.group) and folded(group) in taken & names:
        splits = {split: RawRows(_with_group(row, group) for row in rows) for split, rows in splits.items()}
        columns = replace(columns, group=_GROUP_COPY)
    if splits:
        _check_nested(splits, columns, where)
    return PlainRows({split: _flattened(rows, columns, where) for split, rows in splits.items()}, columns, language)
