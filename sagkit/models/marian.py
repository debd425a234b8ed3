"""An untrained model in Marian's architecture, with a SentencePiece tokenizer in OPUS-MT's format."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import sentencepiece
from transformers import MarianConfig, MarianTokenizer

from sagkit.core.errors import SagkitError, reason
from sagkit.models.checkpoint import quiet_marian
from sagkit.models.lossless_tokenizer import make_lossless


def marian_tokenizer(texts: Sequence[str], size: int) -> Any:
    """Train a lossless SentencePiece Unigram tokenizer of at most `size` pieces on `texts`."""
    with TemporaryDirectory() as name:
        spm, vocabulary = Path(name, "shared.spm"), Path(name, "vocab.json")
        try:
            with spm.open("wb") as file:
                sentencepiece.SentencePieceTrainer.train(
                    sentence_iterator=iter(dict.fromkeys(line for text in texts for line in text.split("\n"))),
                    model_writer=file,
                    vocab_size=size,
                    hard_vocab_limit=False,
                    normalization_rule_name="identity",
                    eos_id=0,
                    unk_id=1,
                    bos_id=-1,
                    num_threads=1,  # The pieces depend on the number of threads.
                    minloglevel=2,
                )
        except RuntimeError as error:
            raise SagkitError(
                f"SentencePiece cannot learn from these rows: {reason(error)}. Raise model.vocabulary_size."
            ) from None
        learned = sentencepiece.SentencePieceProcessor(str(spm))
        pieces = [*map(learned.id_to_piece, range(len(learned))), "<pad>"]
        vocabulary.write_text(json.dumps({piece: number for number, piece in enumerate(pieces)}))
        quiet_marian()
        return make_lossless(MarianTokenizer(str(spm), str(spm), str(vocabulary)))[0]


def marian_config(tokenizer: Any, shared: Mapping[str, Any]) -> Any:
    """Return OPUS-MT's config: post-norm, sinusoidal positions, swish, scaled embeddings and pad as decoder start."""
    return MarianConfig(
        **shared, activation_function="swish", scale_embedding=True, decoder_start_token_id=tokenizer.pad_token_id
    )
