"""Cutting a file into chunks that a model can answer, and merging the answers into one file."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from sagkit.languages.outline import CLASS, COMMENT, FUNCTION, IMPORT, UNPARSED, Part, outline
from sagkit.translation.matching import CONSTRUCTOR, function_key

_SEMICOLON = re.compile(rb"(?:\s*;)?")


class Block(NamedTuple):
    """A part's own characters, with the comments and space before it. A class's `members` go before its `tail`."""

    part: Part
    head: str
    members: tuple["Block", ...] = ()
    tail: str = ""

    @property
    def text(self) -> str:
        return self.head + "".join(member.text for member in self.members) + self.tail

    @property
    def leaves(self) -> list["Block"]:
        return [leaf for member in self.members for leaf in member.leaves] if self.members else [self]


def _blocks(code: bytes, parts: Sequence[Part], start: int) -> tuple[list[Block], int]:
    blocks = []
    for part in parts:
        if part.kind != COMMENT and part.span[1] > start:
            end = match.end() if (match := _SEMICOLON.match(code, part.span[1])) else 0
            # An enum's constants stay together.
            is_open = part.members and not re.search(r"\benum\s", part.text)
            inside = len(code[: part.members[0].span[0]].rstrip()) if is_open else end
            members, last = _blocks(code, part.members if is_open else (), inside)
            blocks.append(Block(part, code[start:inside].decode(), tuple(members), code[last:end].decode()))
            start = end
    return blocks, start


def blocks_of(text: str, language: str) -> list[Block]:
    """A text that does not parse is one block, and any comments at its end are left out."""
    parts = outline(text, language)
    blocks = [Block(parts[0], text)] if parts and parts[0].kind == UNPARSED else _blocks(text.encode(), parts, 0)[0]
    return [first._replace(head=f"\n\n{first.head}") for first in blocks[:1]] + blocks[1:]


def kept(blocks: Sequence[Block], change: Callable[[Block], Block | None]) -> Iterator[Block]:
    """The blocks with each leaf changed or dropped. A class that loses all its members is dropped too."""
    for block in blocks:
        if not block.members:
            yield from filter(None, [change(block)])
        elif members := tuple(kept(block.members, change)):
            yield block._replace(members=members)


def _units(blocks: Sequence[Block], size: int) -> Iterator[list[Block]]:
    """The leaves that should stay together: a class that fits, or its fields and constructors, or overloads."""
    groups: dict[object, list[Block]] = {}
    for block in blocks:
        part = block.part
        key: object = function_key(part) if part.kind == FUNCTION else part.span
        is_state = bool(part.scopes) and part.scopes[-1].is_class and part.kind not in (FUNCTION, CLASS)
        groups.setdefault(CONSTRUCTOR if is_state else key, []).append(block)
    for group in groups.values():
        leaves = [leaf for block in group for leaf in block.leaves]
        if sum(len(block.text) for block in group) <= size:
            yield leaves
        else:
            yield from _units(group[0].members, size) if group[0].members else ([leaf] for leaf in leaves)


def chunks_of(blocks: Sequence[Block], size: int) -> list[list[Block]]:
    """Pack the leaves into chunks of about `size` characters at most."""
    chunks, room = list[list[Block]](), 0
    for unit in _units(blocks, size):
        if (length := sum(len(leaf.text) for leaf in unit)) > room:
            chunks, room = [*chunks, []], size
        chunks[-1] += unit
        room -= length
    return chunks


def merged(blocks: Sequence[Block], can_repeat: Callable[[Part], bool]) -> list[Block]:
    """Join the classes and namespaces of one name, put imports first, and keep the first of whatever is repeated."""
    found: dict[object, Block] = {}
    for number, block in enumerate(blocks):
        part = block.part
        key = (part.kind, part.name or part.text, *(parameter.type for parameter in part.parameters))
        if block.members and part.name and key in found and found[key].members:
            found[key] = found[key]._replace(members=(*found[key].members, *block.members))
        else:
            found.setdefault(number if can_repeat(part) else key, block)
    ordered = sorted(found.values(), key=lambda block: block.part.kind != IMPORT)
    return [block._replace(members=tuple(merged(block.members, can_repeat))) for block in ordered]
