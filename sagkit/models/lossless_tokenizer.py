"""Making a pretrained tokenizer lossless for code, and resizing the model's embeddings to match."""

import json
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from torch import nn
from transformers import PreTrainedTokenizerFast

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note
from sagkit.models.tokenizer import leading_special

_CHARACTERS = [*string.ascii_letters, *string.digits, *string.punctuation, " ", "\t", "\n"]
_INDENTS = [" " * width for width in range(2, 17)]
_BYTES = [f"<0x{byte:02X}>" for byte in range(256)]


class Piece(NamedTuple):
    text: str
    score: float
    old_id: int | None


def wrap_tokenizer(backend: Tokenizer, specials: dict[str, str]) -> Any:
    """Wrap `backend` in a generic fast tokenizer, which reloads unchanged, unlike a model family's own class.

    `tokenizer(source, draft)` then gives the same ids as `CodeTokenizer.join`.
    """
    backend.add_special_tokens([text for text in specials.values() if backend.token_to_id(text) is None])
    ends = [specials[role] for role in ("bos_token", "eos_token") if role in specials]
    single = [*ends[:-1], "$A", ends[-1]]
    backend.post_processor = processors.TemplateProcessing(
        single=single,
        pair=[*single, "$B", ends[-1]],
        special_tokens=[(text, backend.token_to_id(text)) for text in set(ends)],
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        split_special_tokens=True,
        clean_up_tokenization_spaces=False,
        model_input_names=["input_ids", "attention_mask"],
        **specials,
    )


def _specials(pretrained: Any) -> dict[str, str]:
    # T5 has no mask token, but its first sentinel stood for a missing span in pretraining.
    sentinel = "<extra_id_0>" if "<extra_id_0>" in pretrained.get_vocab() else "<mask>"
    start = leading_special(pretrained)
    specials = {
        "pad_token": pretrained.pad_token or "<pad>",
        "eos_token": pretrained.eos_token or pretrained.sep_token or "</s>",
        "mask_token": pretrained.mask_token or sentinel,
        "unk_token": pretrained.unk_token,
        "bos_token": pretrained.convert_ids_to_tokens(start[0]) if start else None,
    }
    return {role: str(text) for role, text in specials.items() if text}


def _unigram_scores(pretrained: Any) -> dict[str, float] | None:
    """The score of each piece, if this is a SentencePiece Unigram tokenizer."""
    if hasattr(pretrained, "spm_source"):
        # Marian. The source model's scores serve both sides: the encoder then sees the pieces that it was
        # trained on, and a name is spelt alike in the source, the draft and the answer.
        if pretrained.separate_vocabs:
            raise SagkitError("This Marian checkpoint has separate vocabularies. Choose one with a shared one.")
        spm = pretrained.spm_source
        return {spm.id_to_piece(number): spm.get_score(number) for number in range(spm.get_piece_size())}
    if pretrained.is_fast and isinstance(pretrained.backend_tokenizer.model, models.Unigram):
        return dict(json.loads(pretrained.backend_tokenizer.to_str())["model"]["vocab"])
    return None


def _lossless_pieces(pretrained: Any, scores: dict[str, float]) -> list[Piece]:
    """Return the original pieces in order, followed by the characters, bytes and indents needed to encode any text."""
    rare = min(scores.values()) - 1
    # Pieces hold real spaces, so that a literal "▁" is text like any other, and none can leak.
    pieces = {
        text.replace("▁", " "): Piece(text.replace("▁", " "), scores.get(text, rare), number)
        for text, number in sorted(pretrained.get_vocab().items(), key=lambda item: item[1])
    }
    for text in (*_CHARACTERS, *_BYTES, "<unk>"):
        pieces.setdefault(text, Piece(text, rare, None))
    for text in _INDENTS:
        pieces.setdefault(text, Piece(text, pieces[" "].score, None))
    return list(pieces.values())


def _unigram(pieces: Sequence[Piece]) -> Tokenizer:
    vocabulary = [(piece.text, piece.score) for piece in pieces]
    unknown = [piece.text for piece in pieces].index("<unk>")
    backend = Tokenizer(models.Unigram(vocabulary, unknown, byte_fallback=True))
    backend.normalizer = normalizers.Prepend(" ")
    # Unigram would match the text `</s>` or `<0x41>` to that piece. With "<" apart, it cannot.
    backend.pre_tokenizer = pre_tokenizers.Split("<", "isolated")
    backend.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)])
    return backend


def _pruned(pieces: list[Piece], size: int, texts: Sequence[str], specials: dict[str, str]) -> list[Piece]:
    """Keep the pieces that `texts` use or that lossless encoding needs, and fill up to `size` with the likeliest."""
    keep = {*_CHARACTERS, *_INDENTS, *_BYTES, "<unk>", *specials.values()}
    keep.update(pieces[number].text for text in _unigram(pieces).encode_batch(list(texts)) for number in text.ids)
    others = sorted((piece for piece in pieces if piece.text not in keep), key=lambda piece: -piece.score)
    keep.update(piece.text for piece in [p for p in others if "<" not in p.text][: max(0, size - len(keep))])
    return [piece for piece in pieces if piece.text in keep]


def make_lossless(pretrained: Any, size: int | None = None, texts: Sequence[str] = ()) -> tuple[Any, list[int | None]]:
    """Return a tokenizer that is lossless on code, and each id's original id, or None for a new token.

    With `size`, a Unigram vocabulary is cut to about that many pieces, keeping all that `texts` use.
    """
    specials, known = _specials(pretrained), len(pretrained)
    scores = _unigram_scores(pretrained)
    if scores is not None:
        pieces = _lossless_pieces(pretrained, scores)
        if size is not None:
            pieces = _pruned(pieces, size, texts, specials)
        tokenizer = wrap_tokenizer(_unigram(pieces), specials)
        return tokenizer, [piece.old_id for piece in pieces] + [None] * (len(tokenizer) - len(pieces))

    if size is not None:
        note("Only a SentencePiece Unigram vocabulary can be cut, so this model keeps its whole vocabulary.")
    tokenizer = pretrained
    if pretrained.is_fast:
        backend = Tokenizer.from_str(pretrained.backend_tokenizer.to_str())
        if isinstance(backend.pre_tokenizer, pre_tokenizers.ByteLevel):
            backend.pre_tokenizer.add_prefix_space = False
        tokenizer = wrap_tokenizer(backend, specials)
    else:
        tokenizer.add_special_tokens(specials)
    return tokenizer, [number if number < known else None for number in range(len(tokenizer))]


def _rows(old: torch.Tensor, old_ids: Sequence[int | None]) -> torch.Tensor:
    # New rows are spread like the old ones. T5's are so large that training hardly moves them, so rows
    # that all began at the mean could never be told apart.
    new = old.mean(0) + old.std(0) * torch.randn(len(old_ids), *old.shape[1:])
    kept = [(place, number) for place, number in enumerate(old_ids) if number is not None and number < len(old)]
    new[[place for place, _ in kept]] = old[[number for _, number in kept]]
    return new


def fit_embeddings(model: Any, old_ids: Sequence[int | None]) -> None:
    """Give `model` one embedding and output row for each id of the repaired tokenizer.

    `resize_token_embeddings` cannot drop rows, and it overwrites Flan-T5's untied output layer.
    """
    embedding, head = model.get_input_embeddings(), model.get_output_embeddings()
    old_size = len(embedding.weight)
    new_ids = {old: new for new, old in enumerate(old_ids) if old is not None}
    layers = [
        layer
        for name, layer in model.named_modules()
        if layer in (embedding, head) or (isinstance(layer, nn.Embedding) and name.endswith("embed_tokens"))
    ]
    for parameter in {id(tensor): tensor for layer in layers for tensor in layer.parameters()}.values():
        parameter.data = _rows(parameter.data, old_ids)
    for layer in layers:
        if isinstance(layer, nn.Embedding):
            layer.num_embeddings = len(old_ids)
            layer.padding_idx = None if layer.padding_idx is None else new_ids.get(layer.padding_idx)
        else:
            layer.out_features = len(old_ids)
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias = _rows(model.final_logits_bias[0], old_ids)[None]
    for name in ("vocab_size", "decoder_vocab_size"):
        if getattr(model.config, name, None) == old_size:
            setattr(model.config, name, len(old_ids))
    for name in ("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"):
        if isinstance(old := getattr(model.config, name, None), int):
            setattr(model.config, name, new_ids.get(old))
