"""Prompt templates for decoder-only models. Plain templates are saved as chat templates, so servers use them."""

import json
import re
import time
from collections.abc import Sequence
from typing import Any

from sagkit.core.errors import SagkitError
from sagkit.models.tokenizer import leading_special

PLAIN_TEMPLATE = "### Task\n{prompt}\n\n### Answer\n"
_PLACEHOLDER = "\ue000"


def template_parts(template: str) -> tuple[str, str]:
    """The text before and after the prompt. A typed `\\n` is a line break."""
    head, *tails = template.replace("\\n", "\n").split("{prompt}")
    if len(tails) != 1:
        raise SagkitError(f"A template holds {{prompt}} once, as in {PLAIN_TEMPLATE!r}. It cannot be {template!r:.80}.")
    return head, tails[0]


def chat_text(pretrained: Any, *contents: str) -> str:
    """Render a user's message, followed by the generation prompt or, if it is given, the assistant's answer."""
    messages = [{"role": role, "content": text} for role, text in zip(("user", "assistant"), contents, strict=False)]
    return str(pretrained.apply_chat_template(messages, tokenize=False, add_generation_prompt=len(contents) == 1))


def chat_parts(pretrained: Any) -> tuple[str, str]:
    head, _, tail = chat_text(pretrained, _PLACEHOLDER).partition(_PLACEHOLDER)
    return head, tail


def _end_of_turn(pretrained: Any) -> int | None:
    if not pretrained.chat_template:
        return None
    after = chat_text(pretrained, "?", _PLACEHOLDER).partition(_PLACEHOLDER)[2].lstrip()
    return next(iter(pretrained(after, add_special_tokens=False)["input_ids"]), None)


def _with_matching_generation_prompt(pretrained: Any) -> str:
    """Return the chat template, patched so that the generation prompt matches the start of a rendered answer.

    A reasoning model's generation prompt either lacks the empty thinking block of a plain answer, or opens one.
    """
    template, asked = str(pretrained.get_chat_template()), chat_parts(pretrained)[1]
    answered = chat_text(pretrained, _PLACEHOLDER, _PLACEHOLDER).split(_PLACEHOLDER)[1]
    if asked.strip() == answered.strip():  # A space before the answer belongs to its first token.
        return template
    old, new = (json.dumps(ending, ensure_ascii=False) for ending in (asked, answered))
    return (
        "{% set conversation %}" + template.removesuffix("\n") + "{% endset %}"
        f"{{% if add_generation_prompt and conversation.endswith({old}) %}}"
        f"{{{{ conversation[:{-len(asked) or ''}] + {new} }}}}"
        "{% else %}{{ conversation }}{% endif %}"
    )


def _as_chat_template(template: str, has_start: bool) -> str:
    head, tail = (json.dumps(part, ensure_ascii=False) for part in template_parts(template))
    return ("{{ bos_token }}" if has_start else "") + (
        "{% for message in messages %}{% if message['role'] == 'assistant' %}{{ message['content'] + eos_token }}"
        "{% elif message['role'] == 'system' %}{{ message['content'] + '\\n\\n' }}"
        f"{{% else %}}{{{{ {head} + message['content'] + {tail} }}}}{{% endif %}}{{% endfor %}}"
    )


def set_template(pretrained: Any, template: str | None, ends: Sequence[int]) -> bool:
    """Set a tokenizer's chat template, EOS token and padding. Return whether an instruct model's template is kept.

    A base model may ship a chat template too. It is recognised by not stopping at that template's end-of-turn token.
    """
    if pretrained.eos_token is None:
        raise ValueError("its tokenizer has no end token")
    is_instruct = template is None and (end := _end_of_turn(pretrained)) in ends
    if is_instruct:
        pretrained.eos_token = pretrained.convert_ids_to_tokens(end)
        # Some put today's date in a system prompt, which would change the ids from day to day.
        pretrained.chat_template = re.sub(
            r"strftime_now\((['\"])(.*?)\1\)",
            lambda call: repr(time.strftime(call[2])),
            _with_matching_generation_prompt(pretrained),
        )
    else:
        pretrained.chat_template = _as_chat_template(template or PLAIN_TEMPLATE, bool(leading_special(pretrained)))
    pretrained.pad_token, pretrained.padding_side = pretrained.pad_token or pretrained.eos_token, "left"
    pretrained.clean_up_tokenization_spaces = False
    return is_instruct
