"""From a dataset's record to where it came from, whom it credits, and the commands that build it again."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sagkit.core.settings import setting_text
from sagkit.data.catalogue.entries import catalogue
from sagkit.data.catalogue.synthetic import DEMO
from sagkit.data.splits import default_validation_size

Record = Mapping[str, Any]
# Steps that leave the training pairs as they are, or that loading a pushed run does again.
_HARMLESS = ("hold_out", "rag", "sag", "review")
_FOLDER = "rebuilt"
# The crawler's sources, and the options that name each.
_CRAWLED = {
    "atcoder": ["--permission", "YOUR CONSENT"],
    "codenet": ["--codenet", "Project_CodeNet.tar.gz"],
    "condefects": [],
}


def origin_of(record: Record) -> str:
    """One of hub, own, catalogue, demo, unknown and the crawler's sources."""
    if read := record.get("read"):
        return "hub" if read["hub"] else "own" if read["from"] else "unknown"
    if "revision" in record:
        return "hub"
    if "modified_files" in record:
        return "catalogue"
    if record.get("origin") in _CRAWLED:
        return str(record["origin"])
    return "demo" if record.get("synthetic") else "own" if record["name"] else "unknown"


def _reading(record: Record) -> Record:
    return record.get("read") or {"from": record["name"], "options": {}, "after_steps": 0}


def loadable_name(record: Record) -> str | None:
    """The name under which anyone with access gets a run's training rows, if there is one."""
    read = _reading(record)
    changed = any(step["name"] not in _HARMLESS for step in record["steps"][read["after_steps"] :])
    origin = origin_of(record)
    if origin not in ("hub", "catalogue", "demo") or changed or read["options"]:
        return None
    return None if origin == "catalogue" and record["modified_files"] else read["from"]


def credits_of(record: Record) -> list[Record]:
    """The `citation` and `licence` of each source of rows."""
    sources = [record] if record.get("citation") or record.get("licence") else []
    if any(step["name"] == "mined" for step in record["steps"]):
        sources.append(catalogue()["conala-mined"]["record"])
    pairs = dict.fromkeys((source.get("citation"), source.get("licence")) for source in sources)
    return [{"citation": citation, "licence": licence} for citation, licence in pairs]


def _assignments(settings: Record, prefix: str = "") -> list[str]:
    return [word for key, value in settings.items() for word in ("--set", f"{prefix}{key}={setting_text(value)}")]


def _split_sizes(step: Record) -> list[str]:
    sizes: dict[str, float] = {"validation": 0, "test": 0, "seed": 0}
    if step["name"] == "split":
        sizes |= step["settings"]
    else:
        sizes |= {"validation": default_validation_size(step["rows"]["train"] + step["rows"]["validation"])}
    return [word for key, size in sizes.items() for word in (f"--{key}", str(size))]


def _stages(steps: Sequence[Record]) -> Iterator[tuple[list[str], list[str]]]:
    """Each command's name and its options. Transforms share a command until a mode would repeat."""
    modes: dict[str, list[str]] = {}
    for step in steps:
        splits = step["name"] in ("split", "hold_out")
        if modes and (splits or step["name"] in modes):
            yield ["augment"], [word for words in modes.values() for word in words]
            modes = {}
        if splits:
            yield ["data", "split"], _split_sizes(step)
        else:
            modes[step["name"]] = ["--mode", step["name"], *_assignments(step["settings"], f"{step['name']}.")]
    if modes:
        yield ["augment"], [word for words in modes.values() for word in words]


def rebuild_commands(record: Record) -> str | None:
    """Shell commands that leave the same rows in the folder `rebuilt`, given the files that they name."""
    origin, read = origin_of(record), _reading(record)
    if origin == "unknown":
        return None
    steps, commands = record["steps"][read["after_steps"] :], []
    is_misread = origin == "own" and (read["from"].startswith(("-", "~")) or read["from"] in (DEMO, *catalogue()))
    data = [f"./{read['from']}" if is_misread else read["from"]]
    data += [f"--{option}={value}" for option, value in read["options"].items()]
    if origin in _CRAWLED:
        settings, steps = steps[0]["settings"], steps[1:]
        source = ["--condefects", "ConDefects"] if record.get("modified_programs") else _CRAWLED[origin]
        several = len(settings["pairs"]) > 1
        output = "crawled" if steps or several else _FOLDER
        commands.append(["crawl", "atcoder", *source, *_assignments(settings), "-o", output])
        data = [f"{output}/{record['source_language']}-{record['target_language']}" if several else output]
    stages = list(_stages(steps)) or ([] if data == [_FOLDER] and commands else [(["data", "get"], [])])
    for number, (command, options) in enumerate(stages, start=1):
        output = _FOLDER if number == len(stages) else f"step-{number}"
        commands.append([*command, *data, *options, "-o", output])
        data = [output]
    return "\n".join(shlex.join(["sagkit", *words]) for words in commands)
