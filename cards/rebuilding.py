"""The shell commands that rebuild a dataset from its record, for its card."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from sagkit.cards.provenance import how_read, origin_of
from sagkit.core.settings import flatten, setting_text
from sagkit.data.catalogue.entries import catalogue
from sagkit.data.catalogue.synthetic import DEMO
from sagkit.data.schema.record import DatasetRecord, Step, language_of
from sagkit.data.splits import default_validation_size
from sagkit.languages.table import LANGUAGES

_FOLDER, _SERVER = "rebuilt", "http://localhost:8080/v1"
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
    server = step["settings"].get("server") if step["name"] == "sag" else None
    if not server:
        return step["settings"]
    given = {key: value for key, value in server.items() if value is not None}
    return flatten(step["settings"] | {"server": {"url": _SERVER, **given}})


def _split_sizes(step: Step) -> list[str]:
    sizes: dict[str, float] = {"validation": 0, "test": 0, "seed": 0}
    if step["name"] == "split":
        sizes |= step["settings"]
    else:
        sizes |= {"validation": default_validation_size(step["rows"]["train"] + step["rows"]["validation"])}
    return [word for key, size in sizes.items() for word in (f"--{key}", str(size))]


def _commands(steps: Sequence[Step]) -> Iterator[tuple[list[str], list[str]]]:
    """Yield each command's name and options. Consecutive transforms share one `augment` until a mode would repeat."""
    modes: dict[str, list[str]] = {}
    for step in steps:
        splits = step["name"] in ("split", "hold_out")
        if modes and (splits or step["name"] in modes):
            yield ["augment"], [word for words in modes.values() for word in words]
            modes = {}
        if splits:
            yield ["data", "split"], _split_sizes(step)
        else:
            modes[step["name"]] = ["--mode", step["name"], *_assignments(_step_settings(step), f"{step['name']}.")]
    if modes:
        yield ["augment"], [word for words in modes.values() for word in words]


def rebuild_commands(record: DatasetRecord) -> str | None:
    """Shell commands that leave the same rows in the folder `rebuilt`, given the files that they name."""
    origin, read = origin_of(record), how_read(record)
    if origin == "unknown":
        return None
    steps, commands = record["steps"][read["after_steps"] :], []
    name = read["from"] or ""
    is_ambiguous = origin == "own" and (name.startswith(("-", "~")) or name in (DEMO, *catalogue()))
    data = [f"./{name}" if is_ambiguous else name]
    data += [f"--{option}={value}" for option, value in read["options"].items()]
    if origin in _CRAWLED:
        settings, steps = steps[0]["settings"], steps[1:]
        source = ["--condefects", "ConDefects"] if record.get("modified_programs") else _CRAWLED[origin]
        several = len(settings["pairs"]) > 1
        output = "crawled" if steps or several else _FOLDER
        commands.append(["crawl", "atcoder", *source, *_assignments(settings), "-o", output])
        data = [f"{output}/{record['source_language']}-{record['target_language']}" if several else output]
    step_commands = list(_commands(steps)) or ([] if data == [_FOLDER] and commands else [(["data", "get"], [])])
    languages = [name for name in (record["source_language"], language_of(record)) if name in LANGUAGES]
    if origin in ("own", "hub") and language_of(record):
        augments = (options for command, options in step_commands if command == ["augment"])
        next(augments, []).extend(["--language", ":".join(filter(None, languages))])
    for number, (command, options) in enumerate(step_commands, start=1):
        output = _FOLDER if number == len(step_commands) else f"step-{number}"
        commands.append([*command, *data, *options, "-o", output])
        data = [output]
    return "\n".join(shlex.join(["sagkit", *words]) for words in commands)
