"""What an instruct model is told: the rules of a translation, the code with its context, and what to mend."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from sagkit.execution.differential.calls.values import folded
from sagkit.generators.prompts import Prompt, language_title
from sagkit.languages.layout import INDENT
from sagkit.languages.outline import FUNCTION, IMPORT, UNPARSED
from sagkit.languages.syntax import parse_tree
from sagkit.translation.chunks import Block, blocks_of, kept
from sagkit.translation.imports import module_name
from sagkit.translation.source_file import FileWork

_RULES = (
    "Translate the user's {source} code to {target}. Translate all of it: every function, constant, field, enum and "
    "type, with the imports that they need. Keep the names of classes, fields, globals and functions, and the order of "
    "parameters. Keep the behaviour exactly: integer division and remainder, arithmetic that wraps round, changes to "
    "arguments, printed output and thrown exceptions. Import only the standard library and the files that the user "
    "names. Do without any other library or file that the code uses, or write out the little that is needed of it. "
    "Add no tests or examples. {own}Answer with the whole {target} code in one Markdown code block, and nothing else."
)
_OWN_RULES = {
    "python": "Merge overloads into one function, but name those of different namespaces as namespace_name. Keep "
    "static methods in their class, and write each method inside its class. Importing the module must not run main. ",
    "java": "A public class must be named like its file. ",
    "csharp": "Write C# 7. ",
}
_MAX_COMPLAINTS = 5


def _fenced(code: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code.strip(chr(10))}\n{fence}"


def _heading(function: str, language: str) -> str:
    """A function without its body."""
    if language != "python":
        return function.partition("{")[0].rstrip() + ";"
    node = parse_tree(function, language).named_children[0]
    body = (node.child_by_field_name("definition") or node).child_by_field_name("body")
    colon = max(child.end_byte for child in body.parent.children if child.type == ":") if body else 0
    return function.encode()[:colon].decode() + " ..."


def _summary(blocks: Sequence[Block], code: str, language: str, size: int) -> str:
    """The declarations, and the headings of the functions, that `code` may use. It has up to `size` characters."""
    words = set(map(folded, re.findall(r"\w+", code)))

    def shortened(block: Block) -> Block | None:
        part, text = block.part, block.part.text
        start = "\n" + INDENT * len(part.scopes)
        if part.kind != FUNCTION:
            names = map(folded, re.findall(r"\w+(?=\s*[=;,[({:])|(?<=#define )\w+", text))
            is_used = part.kind not in (IMPORT, UNPARSED) and not words.isdisjoint(names)
            return block._replace(head=start + text.replace("\n", start)) if is_used else None
        if folded(part.scopes[-1].name if part.name == "__init__" and part.scopes else part.name) not in words:
            return None
        return block._replace(head=start + _heading(text, language).replace("\n", start))

    text = "".join(block.text for block in kept(blocks, shortened)).strip("\n")
    return text if len(text) <= size else text[:size].rpartition("\n")[0]


def request(work: FileWork, blocks: Sequence[Block], chunk: Sequence[Block], size: int) -> Prompt:
    """Ask for a `chunk` of the file that has these `blocks`. Its context has about `size` characters at most."""
    spans, sections, source, target = {leaf.part.span for leaf in chunk}, [], work.source, work.target
    others = list(kept(blocks, lambda leaf: None if leaf.part.span in spans else leaf))
    own = kept(blocks, lambda leaf: leaf if leaf.part.span in spans else None)
    code = "".join(block.text for block in own) if others else work.file.text
    room, words = size // 2, set(re.findall(r"\w+", code))
    for path in work.needs:
        name = f"the module {module_name(path)}" if target == "python" else path
        if path not in work.texts and (source == "cpp" or PurePosixPath(path).stem in words):
            sections.append(f"Use {name}, which will be translated later and keeps its source's names.")
        elif summary := _summary(blocks_of(work.texts.get(path, ""), target), code, target, room):
            sections.append(f"Use these from {name}, which is already translated:\n{_fenced(summary, target)}")
            room -= len(summary)
    if summary := _summary(others, code, source, size // 2):
        sections.append(f"The file also has these, which are translated separately:\n{_fenced(summary, source)}")
    what = f"{work.file.header.path} and {work.file.path}, as one file," if work.file.header else work.file.path
    what = f"this part of {what.rstrip(',')}, and nothing else," if others else what
    sections.append(f"Translate {what} to {language_title(target)}, for {work.file.output}:\n{_fenced(code, source)}")
    rules = _RULES.format(source=language_title(source), target=language_title(target), own=_OWN_RULES.get(target, ""))
    return Prompt("\n\n".join(sections), instruction=rules, language=target)


def repair_request(first: Prompt, answer: str, complaints: Sequence[str]) -> Prompt:
    """Ask again, with the `answer` to the `first` request and what is wrong with it."""
    listed = "".join(f"\n- {complaint}" for complaint in complaints[:_MAX_COMPLAINTS])
    earlier = f"Your translation was:\n{_fenced(answer, first.language or '')}"
    return first._replace(
        source=f"{first.source}\n\n{earlier}\n\nIt has these faults:{listed}\n\nWrite all of it again, mended."
    )
