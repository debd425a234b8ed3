"""Parsers for chat messages in OpenAI's and ShareGPT's formats, and for Markdown code fences."""

import re
from typing import Any, NamedTuple

from sagkit.core.errors import SagkitError
from sagkit.data.schema.cells import listed_cell

_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system"}
_FENCE = re.compile(r"[ \t]*(`{3,})([^`]*)")


class Turn(NamedTuple):
    role: str
    text: str


def read_turns(messages: Any, place: str) -> list[Turn]:
    """OpenAI's `role` and `content`, or ShareGPT's `from` and `value`."""
    listed, turns = listed_cell(messages) if isinstance(messages, str) else messages, []
    for message in listed if isinstance(listed, list) and listed else [None]:
        parts = message if isinstance(message, dict) else {}
        role, text = parts.get("role", parts.get("from")), parts.get("content", parts.get("value"))
        if isinstance(text, list) and all(
            isinstance(part, dict) and isinstance(part.get("text"), str) for part in text
        ):
            text = "".join(part["text"] for part in text)
        if not (isinstance(role, str) and isinstance(text, str)):
            raise SagkitError(
                f'{place}: a conversation is a list of texts such as {{"role": "user", "content": "..."}}.'
            )
        turns.append(Turn(_ROLES.get(role.lower(), role.lower()), text))
    return turns


def fenced_blocks(text: str) -> list[str]:
    """The code in each Markdown fence. The last may be left open."""
    blocks: list[list[str]] = []
    ticks = ""
    for line in text.replace("\r\n", "\n").split("\n"):
        fence = _FENCE.fullmatch(line)
        if fence and not ticks:
            ticks = fence[1]
            blocks.append([])
        elif fence and len(fence[1]) >= len(ticks) and not fence[2].strip():
            ticks = ""
        elif ticks:
            blocks[-1].append(line)
    return ["\n".join(lines).strip("\n") for lines in blocks]


def unwrapped(reply: str) -> str:
    """The code of a chat model's reply: its first fence after any reasoning, or else all of it."""
    reply = reply.partition("</think>")[2].lstrip("\n") if reply.lstrip().startswith("<think>") else reply
    is_in_docstring = reply.partition("```")[0].count('"""') % 2
    return reply if is_in_docstring else next(iter(fenced_blocks(reply)), reply)
