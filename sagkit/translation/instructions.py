"""What an instruct model is told: the rules of a translation, the code with its context, and what to mend."""

import re
from collections.abc import Sequence

from sagkit.generators.prompts import Prompt, language_title
from sagkit.languages.layout import INDENT
from sagkit.languages.outline import FUNCTION, IMPORT, UNPARSED
from sagkit.translation.chunks import Block, blocks_of, kept
from sagkit.translation.imports import module_name
from sagkit.translation.matching import folded
from sagkit.translation.source_file import FileWork

_RULES = (
    "Translate the user's {source} code to {target}. Translate all of it: every function, constant, field, enum and "
    "type, with the imports that they need. Keep the names of classes, fields, globals and functions, and the order of "
    "parameters. Keep the behaviour exactly: integer division and remainder, arithmetic that wraps round, changes to "
    "arguments, printed output and thrown exceptions. Use only the standard library, and add no tests or examples. "
    "{own}Answer with the whole {target} code in one Markdown code block, and nothing else."
)
_OWN_RULES = {
    "python": "Merge overloads into one function. Keep static methods in their class. Importing the module must not "
    "run main. ",
    "java": "A public class must be named like its file. ",
    "csharp": "Write C# 7. ",
}
_MAX_COMPLAINTS = 5


def _fenced(code: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code.strip(chr(10))}\n{fence}"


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
        heading = re.split(r":\s*\n" if language == "python" else r"\{", text, maxsplit=1)[0].rstrip()
        return block._replace(head=start + heading.replace("\n", start) + (": ..." if language == "python" else ";"))

    text = "".join(block.text for block in kept(blocks, shortened)).strip("\n")
    return text if len(text) <= size else text[:size].rpartition("\n")[0]


def request(work: FileWork, blocks: Sequence[Block], chunk: Sequence[Block], size: int) -> Prompt:
    """Ask for a `chunk` of the file that has these `blocks`. Its context has about `size` characters at most."""
    spans, sections, source, target = {leaf.part.span for leaf in chunk}, [], work.source, work.target
    others = list(kept(blocks, lambda leaf: None if leaf.part.span in spans else leaf))
    own = kept(blocks, lambda leaf: leaf if leaf.part.span in spans else None)
    code = "".join(block.text for block in own) if others else work.file.text
    for path, text in work.modules:
        if summary := _summary(blocks_of(text, target), code, target, size // (2 * len(work.modules))):
            name = f"the module {module_name(path)}" if target == "python" else path
            sections.append(f"Use these from {name}, which is already translated:\n{_fenced(summary, target)}")
    if summary := _summary(others, code, source, size // 2):
        sections.append(f"The file also has these, which are translated separately:\n{_fenced(summary, source)}")
    what = f"this part of {work.file.path}, and nothing else," if others else work.file.path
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
