"""Adding frequent words to a SentencePiece vocabulary."""

import pytest
import torch
from datasets import Dataset
from transformers import AutoTokenizer

from sagkit import SagkitError, load_generator

ROWS = [{"source": f"add {n}", "target": f"if x<{n}:\n    max_health = é{n} </s>"} for n in range(6)]


def pieces(generator, text):
    return generator.tokenizer.pretrained.tokenize(text)


def test_common_words_get_a_token_and_the_rest_of_the_model_stays(marian, tmp_path):
    rows = Dataset.from_list(ROWS)
    plain, extended = load_generator(marian, rows), load_generator(marian, rows, new_words=1)
    text = ROWS[0]["target"]
    assert set(pieces(extended, text)) - set(pieces(plain, text)) == {"\n    max_health"}
    before, after = (one.model.get_input_embeddings().weight for one in (plain, extended))
    assert len(after) == len(before) + 1 and torch.equal(after[:-1], before)
    assert extended.tokenizer.mask == plain.tokenizer.mask
    [spelling] = plain.tokenizer.encode(["\n    max_health"], continuing=True)
    assert torch.cosine_similarity(after[-1], before[spelling].sum(0), 0).item() == pytest.approx(1)

    extended.save(tmp_path / "saved")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "saved")
    assert tokenizer.tokenize(text) == pieces(extended, text)
    for code in (text, "max_healthy <mask>\n    max_healthy"):
        assert tokenizer.decode(tokenizer(code)["input_ids"], skip_special_tokens=True) == code


@pytest.mark.slow
def test_hearthstone_takes_far_fewer_tokens_and_loses_nothing(pretrained, hearthstone):
    code, lengths = list(hearthstone["test"]["target"]), []
    for words in (None, 256):
        tokenizer = pretrained(
            "google-t5/t5-small", hearthstone["train"], vocabulary_size=2048, new_words=words
        ).tokenizer
        ids = tokenizer.encode(code)
        assert tokenizer.decode_all(ids) == code
        lengths.append(sum(map(len, ids)))
    assert lengths[1] < 0.65 * lengths[0]


def test_another_kind_of_vocabulary_is_refused(codet5):
    with pytest.raises(SagkitError, match="new_words needs a SentencePiece Unigram"):
        load_generator(codet5, Dataset.from_list(ROWS), new_words=5)
