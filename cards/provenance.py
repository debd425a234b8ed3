"""A dataset's provenance, as the shell commands that rebuild it from its record."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from sagkit.cards.origins import how_read, merged_parts, origin_of, shown_settings
from sagkit.core.settings import setting_text
from sagkit.data.catalogue.entries import catalogue
from sagkit.data.catalogue.synthetic import DEMOS
from sagkit.data.schema.answers import SOURCE_IS_ANSWERED
from sagkit.data.schema.record import DatasetRecord, Step, language_of
from sagkit.data.splits import default_validation_size
from sagkit.languages.table import LANGUAGES

_FOLDER, _SERVER = "rebuilt", "http://localhost:8080/v1"
_FIRST_FOLDERS = {"extract": "extracted", "merge": "merged"}
_FLAGS = {"languages": "language", "libraries": "library"}
_SPLITTING = ("split", "hold_out")
# These suit only the publisher's machine, and change no row. A reader must not be told to leave the sandbox.
_NEVER_REPEATED = ("execution.unsafe_no_sandbox", "execution.jobs")
# The crawler's sources, and the options that name each.
_CRAWLED = {
    "atcoder": ["--permission", "YOUR CONSENT"],
    "codenet": ["--codenet", "Project_CodeNet.tar.gz"],
    "condefects": [],
}


def _assignments(settings: Mapping[str, object], prefix: str = "") -> list[str]:
    return [word for key, value in settings.items() for word in ("--set", f"{prefix}{key}={setting_text(value)}")]


def _step_settings(step: Step) -> Mapping[str, object]:
    """A server's address is never recorded, so the command has a placeholder for it."""
    settings = {key: value for key, value in shown_settings(step).items() if key not in _NEVER_REPEATED}
    if step["name"] != "sag" or not step["settings"].get("server"):
        return settings
    given = {key: value for key, value in settings.items() if value is not None or not key.startswith("server.")}
    return {"server.url": _SERVER, **given}


def _split_sizes(step: Step) -> list[str]:
    sizes: dict[str, float] = {"validation": 0, "test": 0, "seed": 0}
    if step["name"] == "split":
        sizes |= step["settings"]
    else:
        sizes |= {"validation": default_validation_size(step["rows"]["train"] + step["rows"]["validation"])}
    return [word for key, size in sizes.items() for word in (f"--{key}", str(size))]


def _next_group(steps: Sequence[Step]) -> int:
    """How many of `steps` one command makes. Transforms share an `augment` until a mode would repeat.

    `sag` drafts differently if `verify` follows it in the same command, and then it records its budget.
    """
    names = [step["name"] for step in steps]
    for at, step in enumerate(steps):
        later, settings = names[at:], step["settings"]
        is_guided = step["name"] == "sag" and "verify" in later
        if is_guided and not (settings.get("budget") or settings.get("candidates", 1) > 1):
            return at + (step["name"] not in names[:at])
        together = later[: later.index("verify") + 1 if is_guided else 1]
        if step["name"] in _SPLITTING or not set(together).isdisjoint(names[:at]):
            return max(at, 1)
    return len(steps)


def _step_commands(steps: Sequence[Step]) -> Iterator[tuple[list[str], list[str]]]:
    """Yield each command's name and options."""
    while steps:
        count = _next_group(steps)
        group, steps = steps[:count], steps[count:]
        if group[0]["name"] in _SPLITTING:
            yield ["data", "split"], _split_sizes(group[0])
        else:
            modes = (["--mode", own["name"], *_assignments(_step_settings(own), f"{own['name']}.")] for own in group)
            yield ["augment"], list(chain.from_iterable(modes))


def _flags(settings: Mapping[str, object]) -> list[str]:
    """Settings as the flags of a command, whose names they share."""
    words = []
    for key, value in settings.items():
        flag = f"--{_FLAGS.get(key, key).replace('_', '-')}"
        for item in value if isinstance(value, list) else [value]:
            words += [flag] if item is True else [] if item is None or item is False else [f"{flag}={item}"]
    return words


def _local(name: str) -> str:
    """A file's name, spelt so that it is not taken for a flag, a home folder or a catalogue entry."""
    return f"./{name}" if name.startswith(("-", "~")) or name in (*DEMOS, *catalogue()) else name


def _commands(record: DatasetRecord, output: str) -> Iterator[list[str]]:
    """The commands that leave the rows in `output`."""
    origin, read = origin_of(record), how_read(record)
    steps, name = record["steps"][read["after_steps"] :], read["from"] or ""
    prefix = "" if output == _FOLDER else f"{output}-"
    data = [_local(name) if origin == "own" else name, *_flags(read["options"])]
    if origin in (*_CRAWLED, "extract", "merge"):
        first, *steps = steps
        settings = dict(first["settings"])
        several = origin in _CRAWLED and len(settings["pairs"]) > 1
        folder = prefix + _FIRST_FOLDERS.get(origin, "crawled") if steps or several else output
        data = [f"{folder}/{record['source_language']}-{record['target_language']}" if several else folder]
        if origin == "merge":
            inputs = {f"{prefix}part-{number}": part for number, part in enumerate(merged_parts(first), start=1)}
            yield from chain.from_iterable(map(_commands, inputs.values(), inputs))
            yield ["data", "merge", *inputs, *_flags(settings | {"parts": None}), "-o", folder]
        elif origin == "extract":
            paths = settings.pop("paths", [name])
            yield ["data", "extract", *map(_local, paths), *_flags(settings), "-o", folder]
        else:
            source = ["--condefects", "ConDefects"] if record.get("modified_programs") else _CRAWLED[origin]
            yield ["crawl", "atcoder", *source, *_assignments(settings), "-o", folder]
    commands = list(_step_commands(steps)) or ([] if data == [output] and origin != "own" else [(["data", "get"], [])])
    languages = [name for name in (record["source_language"], language_of(record)) if name in LANGUAGES]
    if origin in ("own", "hub", "extract", "merge") and language_of(record):
        augments = (options for command, options in commands if command == ["augment"])
        next(augments, []).extend(["--language", ":".join(filter(None, languages))])
    for number, (command, options) in enumerate(commands, start=1):
        folder = output if number == len(commands) else f"{prefix}step-{number}"
        yield [*command, *data, *options, "-o", folder]
        data = [folder]


def _is_recorded(record: DatasetRecord) -> bool:
    origin, start = origin_of(record), how_read(record)["after_steps"]
    drafting = (step["settings"] for step in record["steps"] if step["name"] == "sag")
    if any(not (settings.get("model") or settings.get("server")) for settings in drafting):
        return False
    if any(SOURCE_IS_ANSWERED in step["dropped"] for step in record["steps"]):  # No transform makes this step.
        return False
    return all(map(_is_recorded, merged_parts(record["steps"][start]))) if origin == "merge" else origin != "unknown"


def rebuild_commands(record: DatasetRecord) -> str | None:
    """Shell commands that leave the same rows in the folder `rebuilt`, given the files that they name."""
    if not _is_recorded(record):
        return None
    return "\n".join(shlex.join(["sagkit", *words]) for words in _commands(record, _FOLDER))
