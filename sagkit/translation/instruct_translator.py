"""Translating source files with an instruct model: a whole file where it fits, and again with what was wrong."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from sagkit.core.errors import SagkitError
from sagkit.execution.differential.verify import checked_pair
from sagkit.generators.base import Generator
from sagkit.generators.drafter import DEFAULT_TEMPERATURE, Output, Sampling
from sagkit.generators.loading import load_instruct_model
from sagkit.generators.prompts import Prompt
from sagkit.generators.server import Server
from sagkit.languages.outline import CLASS, FUNCTION, UNPARSED, Part, walk
from sagkit.translation.chunks import Block, blocks_of, chunks_of, kept, merged
from sagkit.translation.declarations import FIELD
from sagkit.translation.instructions import repair_request, request
from sagkit.translation.matching import CONSTRUCTOR, function_key, function_keys
from sagkit.translation.results import TranslatedFunction
from sagkit.translation.review import Review, reviewed
from sagkit.translation.source_file import Draft, FileWork
from sagkit.translation.translator import Search

# The longest answer, unless the user sets another.
MAX_TOKENS = 4096
# A token of code has about three characters, and a translation may be half as long again as its source.
_SOURCE_CHARACTERS_PER_TOKEN = 2
_SPARE_TOKENS = 256


@dataclass(eq=False)
class _Chunk:
    """Some of a file's leaves, and the best answer for them. With none, `failure` says why."""

    leaves: list[Block]
    prompt: Prompt
    answer: str = ""
    failure: str = ""
    candidates: int = 0

    def has(self, part: Part) -> bool:
        """Whether `part`, or any of its members, is among the leaves."""
        return any(part.span[0] <= leaf.part.span[0] < part.span[1] for leaf in self.leaves)


def _failure(output: Output) -> str:
    if output.input_cut or output.output_cut:
        return (
            "it is past the model's input limit"
            if output.input_cut
            else "its translation loops, or runs past the output limit"
        )
    return output.failure or ("" if output.text.strip() else "the reply is empty")


def _rank(function: TranslatedFunction) -> int:
    """One that could not be compared at all ranks below one that differs, so that hiding a difference gains nothing."""
    if function.status == "unverified":
        return 5 if function.finding and function.finding.inputs else 2
    return {"does not compile": 1, "differs": 3 + function.at_edges, "verified": 6}[function.status]


def _is_better(new: Review, old: Review) -> bool:
    """A repair must gain something, and lose no function that was verified."""

    def verified(review: Review) -> set[Part]:
        return {part for part, function in review.functions.items() if function.status == "verified"}

    def score(review: Review) -> int:
        return sum(map(_rank, review.functions.values())) - len(review.lacking) - len(review.removed)

    return verified(new) >= verified(old) and score(new) > score(old)


class _File:
    """A file's chunks. Each has `size` characters of source at most, unless it is one function."""

    def __init__(self, work: FileWork, size: int) -> None:
        self.work, self._size, self._blocks = work, size, blocks_of(work.file.text, work.source)
        self._declaring = {declaration.part for declaration in work.declarations}
        self.chunks = self._chunks(chunks_of(self._blocks, size))

    def _defines(self, leaf: Block) -> bool:
        return leaf.part.kind in (FUNCTION, CLASS, UNPARSED) or leaf.part in self._declaring

    def _chunks(self, groups: Sequence[list[Block]]) -> list[_Chunk]:
        """A group of only imports and prototypes is not sent, since a model would make up bodies for them."""
        defining = (leaves for leaves in groups if any(map(self._defines, leaves)))
        return [_Chunk(leaves, request(self.work, self._blocks, leaves, self._size)) for leaves in defining]

    def halve(self, chunk: _Chunk) -> None:
        at, middle = self.chunks.index(chunk), len(chunk.leaves) // 2
        self.chunks[at : at + 1] = self._chunks([chunk.leaves[:middle], chunk.leaves[middle:]])

    def _text(self, answers: Sequence[str]) -> str:
        """Join the chunks' answers. A function that belongs to another chunk is only an echo of the context."""
        if len(answers) == 1:
            return answers[0]
        names, blocks = {key for part in self.work.functions for key in function_keys(part)}, list[Block]()
        with_fields = {declaration.part for declaration in self.work.declarations if declaration.kind == FIELD}
        for chunk, answer in zip(self.chunks, answers, strict=True):
            # Python sets a class's fields in its constructor, even if the source has none.
            parts = walk([leaf.part for leaf in chunk.leaves])
            keys = ([CONSTRUCTOR] if part in with_fields else function_keys(part) for part in parts)
            foreign = {CONSTRUCTOR, *names}.difference(*keys)

            def own(leaf: Block, foreign: set[str] = foreign) -> Block | None:
                return None if leaf.part.kind == FUNCTION and function_key(leaf.part) in foreign else leaf

            blocks += kept(blocks_of(answer, self.work.target), own)
        whole = merged(blocks, lambda part: part.kind == FUNCTION and function_key(part) in names)
        return "".join(block.text for block in whole)

    def draft(self, changed: _Chunk | None = None, answer: str = "") -> Draft:
        """The file as it stands, or as it would with another `answer` for the `changed` chunk."""
        candidates, left = dict[Part, int](), dict[Part, str]()
        for chunk in self.chunks:
            own = list(walk([leaf.part for leaf in chunk.leaves if self._defines(leaf)]))
            candidates |= dict.fromkeys(own, chunk.candidates)
            left |= dict.fromkeys(own if chunk.failure else (), chunk.failure)
        text = self._text([answer if chunk is changed else chunk.answer for chunk in self.chunks])
        return Draft(text, left=left, candidates=candidates, is_settled=not any(chunk.failure for chunk in self.chunks))

    def complaints(self, chunk: _Chunk, review: Review) -> Iterator[str]:
        """What is wrong with a chunk's answer, with what keeps it from loading first."""
        for text, error in review.removed:
            if (first := text.strip().partition("\n")[0]) in chunk.answer:
                yield f"The code does not load, because of `{first[:100]}`: {error}"
        for part, function in sorted(review.functions.items(), key=lambda pair: pair[1].trust):
            if function.status in ("does not compile", "differs") and chunk.has(part):
                yield f"{function.name} {function.status}: {function.reason}"
        for part, entry in review.lacking:
            if part.kind != UNPARSED and chunk.has(part):
                yield entry.reason[0].upper() + entry.reason[1:]


class InstructTranslator:
    """A `Translator` for a chat model that was never trained on the task, at a server or in this process."""

    is_calibrated, joins_headers = False, True

    def __init__(self, model: Server | Generator | str | Path, pair: str | None) -> None:
        if pair is None:
            raise SagkitError("Name the two languages with --pair, such as cpp:python.")
        self.languages = checked_pair(pair)
        if isinstance(model, str | Path):
            model = load_instruct_model(model, MAX_TOKENS)
        if isinstance(model, Server):
            if "max_tokens" not in model.model_fields_set:
                model = model.model_copy(update={"max_tokens": MAX_TOKENS})
            tokens = model.max_tokens
        elif model.model.config.sagkit.get("unwraps"):
            tokens = min(model.max_output_tokens, model.max_input_tokens // 2)
        else:
            raise SagkitError(
                "This is no instruct model, as it has no chat template. Name one, or train a run from it."
            )
        self._model, self._size = model, tokens * _SOURCE_CHARACTERS_PER_TOKEN

    def fingerprint(self) -> str:
        return self._model.fingerprint()

    def _draft(self, prompts: Sequence[Prompt], chunks: Sequence[_Chunk], sampling: Sampling) -> list[Output]:
        """A local model that rambles is stopped at a token for each character of the source, and a few more."""
        model = copy(self._model) if isinstance(self._model, Generator) else self._model
        if isinstance(model, Generator):
            longest = max((sum(len(leaf.text) for leaf in chunk.leaves) for chunk in chunks), default=0)
            model.max_output_tokens = min(model.max_output_tokens, longest + _SPARE_TOKENS)
            model.usual_output_tokens = min(model.usual_output_tokens, model.max_output_tokens)
        return model.draft(prompts, sampling)

    def _answer(self, files: Sequence[_File]) -> None:
        """Get each chunk's first answer. One that proves too long for the model is halved, and asked for again."""
        while waiting := [(file, chunk) for file in files for chunk in file.chunks if not chunk.candidates]:
            chunks = [chunk for _, chunk in waiting]
            outputs = self._draft([chunk.prompt for chunk in chunks], chunks, Sampling())
            for (file, chunk), output in zip(waiting, outputs, strict=True):
                chunk.candidates, chunk.failure = 1, _failure(output)
                if not chunk.failure:
                    chunk.answer = output.text
                elif len(chunk.leaves) > 1:
                    file.halve(chunk)

    def _repair(self, reviews: dict[_File, Review], search: Search, attempt: int) -> bool:
        """Ask once more for each chunk with a fault, and keep the answers that are better. False if none has one."""
        prompts = {
            (file, chunk): repair_request(chunk.prompt, chunk.answer, complaints)._replace(sample=attempt)
            for file, review in reviews.items()
            for chunk in file.chunks
            if not chunk.failure and (complaints := list(file.complaints(chunk, review)))
        }
        # After the first repair, the same faults would get the same greedy answer.
        sampling = Sampling(temperature=DEFAULT_TEMPERATURE * (attempt > 1), seed=search.seed)
        offers: dict[_File, list[tuple[_File, _Chunk, str]]] = {file: [] for file in reviews}
        outputs = self._draft(list(prompts.values()), [chunk for _, chunk in prompts], sampling)
        for (file, chunk), output in zip(prompts, outputs, strict=True):
            chunk.candidates += 1
            offers[file] += [(file, chunk, output.text)] * (not _failure(output) and output.text != chunk.answer)
        for turn in zip_longest(*offers.values()):  # A file's chunks are changed one at a time.
            tried = list(filter(None, turn))
            drafts = [(file.work, file.draft(chunk, answer)) for file, chunk, answer in tried]
            for (file, chunk, answer), review in zip(
                tried, reviewed(drafts, search.checker, is_final=False), strict=True
            ):
                if _is_better(review, reviews[file]):
                    chunk.answer, reviews[file] = answer, review
                    file.work.texts[file.work.file.output] = review.text
        return bool(prompts)

    def drafts(self, works: Sequence[FileWork], search: Search) -> list[Draft]:
        if search.checker:
            search.checker.observe(works)
        by_work = dict[FileWork, _File]()
        for turn in sorted({work.turn for work in works}):  # Each file of a cycle is shown those before it.
            by_work |= (ready := {work: _File(work, self._size) for work in works if work.turn == turn})
            self._answer(list(ready.values()))
            reviewed([(work, file.draft()) for work, file in ready.items() if work.cycle], None, is_final=True)
        files = [by_work[work] for work in works]
        reviewed([(file.work, file.draft()) for file in files if file.work.cycle], None, is_final=True)
        if search.budget > 1:
            first = reviewed([(file.work, file.draft()) for file in files], search.checker, is_final=False)
            reviews = dict(zip(files, first, strict=True))
            for attempt in range(1, search.budget):
                if not self._repair(reviews, search, attempt):
                    break
        return [file.draft() for file in files]
