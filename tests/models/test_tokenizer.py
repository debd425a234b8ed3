"""Tokenizers that encode any code without loss."""

import pytest
from checkpoints import slow
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from sagkit import load_data, load_generator
from sagkit.languages.tokens import lexical_tokens
from sagkit.trainers.stages.coverage import check_coverage

AWKWARD = [
    "def f(x):\n\treturn {x: x < 2 ^ ~1}  # `\\`\r\n",
    "    indented\n\n        deeper   \n",
    "s = '</s> <pad> <mask> <unk> <s> <extra_id_0> <0x41>'",
    "naïve = 'ﬁ ½ ☃ 日本語 🙂 ▁x\u00a0'",
    "a , b . c 's n't",
    " ",
    "",
]


@pytest.fixture(scope="module", params=["scratch", "codet5", "marian", *slow("t5", "trimmed t5", "bart")])
def saved(request, pairs, pretrained, tmp_path_factory):
    """The folder of a saved generator's tokenizer, and the tokenizer as reloaded from it."""
    rows = load_data(pairs)["train"]
    if request.param == "bart":
        generator = pretrained("facebook/bart-base")
    elif request.param in ("t5", "trimmed t5"):
        generator = pretrained("google-t5/t5-small", rows, vocabulary_size=1000 if "trimmed" in request.param else None)
    else:
        name = "scratch" if request.param == "scratch" else request.getfixturevalue(request.param)
        generator = load_generator(name, rows)
    folder = tmp_path_factory.mktemp("tokenizer")
    generator.tokenizer.pretrained.save_pretrained(folder)
    generator.model.config.save_pretrained(folder)
    plain = AutoTokenizer.from_pretrained(folder)
    assert len(plain) == len(generator.model.get_input_embeddings().weight)
    tokenizer = type(generator.tokenizer)(plain)
    assert tokenizer.encode(AWKWARD) == generator.tokenizer.encode(AWKWARD)
    return tokenizer


def test_awkward_code_survives_and_stays_text(saved):
    encoded = saved.encode(AWKWARD)
    assert [saved.decode([*ids, saved.end, saved.pad, -100]) for ids in encoded] == AWKWARD
    assert not {number for ids in encoded for number in ids} & set(saved.pretrained.all_special_ids)


@given(text=st.text(st.characters(codec="utf-8")))
def test_any_text_survives(saved, text):
    assert saved.decode(saved.encode([text])[0]) == text


def test_every_benchmark_target_survives(saved, conala, hearthstone):
    targets = [*conala["test"]["target"], *hearthstone["test"]["target"]]
    assert [saved.decode(ids) for ids in saved.encode(targets)] == targets


def test_a_masked_program_keeps_its_layout(saved):
    draft = "if a:\n    foo(b)\n    c = '<mask>'"
    [ids] = saved.encode_masked([draft], [[(0, 2), (10, 13)]])
    assert ids.count(saved.mask) == 2
    assert saved.decode(ids).lstrip(" ") == "a:\n    (b)\n    c = '<mask>'"
    assert saved.decode(ids[1 : ids.index(saved.mask, 1)]).endswith("a:\n    ")


def test_the_reviewers_ids_align_with_lexical_tokens(saved):
    for draft, tokens in zip(AWKWARD, saved.encode_lexically(AWKWARD), strict=True):
        assert [saved.decode(ids).strip() for ids in tokens] == lexical_tokens(draft)


def test_plain_transformers_gives_the_same_input(saved):
    source, draft = saved.encode(AWKWARD[1:3])
    assert saved.pretrained(*AWKWARD[1:3])["input_ids"] == saved.join(source, draft, 999).ids
    assert saved.pretrained(AWKWARD[1])["input_ids"] == saved.join(source, None, 999).ids


@pytest.mark.parametrize(
    ("limit", "ids", "cut"),
    [(7, [5, 6, 7, 1, 8, 9, 1], False), (6, [5, 6, 7, 1, 8, 1], True), (4, [5, 6, 1, 1], True)],
)
def test_the_draft_is_shortened_before_the_source(trained, limit, ids, cut):
    joined = trained.generator.tokenizer.join([5, 6, 7], [8, 9], limit)
    assert (joined.ids, joined.truncated) == (ids, cut)
    assert [joined.ids[at] for at in joined.draft_positions] == [number for number in ids if number > 7]


@pytest.mark.slow
def test_t5_still_reads_english_as_it_was_trained_to(pretrained):
    text = "Sort the list of tuples, then print it."
    ids = pretrained("google-t5/t5-small").tokenizer.pretrained(text)["input_ids"]
    assert ids == AutoTokenizer.from_pretrained("google-t5/t5-small")(text)["input_ids"]


def test_marian_still_reads_english_as_it_was_trained_to(marian):
    text = "sort the values and add them"
    ids = load_generator(marian).tokenizer.pretrained(text)["input_ids"]
    assert ids == AutoTokenizer.from_pretrained(marian)(text)["input_ids"]


def test_losses_and_cuts_are_counted_and_reported(pairs, capsys):
    from tokenizers.normalizers import Replace

    data = load_data(pairs)
    generator = load_generator("scratch", data["train"], max_output_tokens=8)
    generator.tokenizer.pretrained.backend_tokenizer.normalizer = Replace("*", "")
    starred = sum("*" in target for target in data["test"]["target"])
    counts = check_coverage(generator, data)["test"].as_dict()
    assert counts == {"changed_targets": starred, "cut_targets": len(data["test"]), "cut_inputs": 0}
    assert "Characters lost: ['*']" in capsys.readouterr().err
