import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st

from sagkit import SagkitError, load_data, score
from sagkit.metrics.protocols import code_tokens


@pytest.mark.parametrize(("name", "bleu", "exact_match"), [("13k", 30.27, 3.0), ("26k", 32.02, 5.2)])
def test_mariancgs_released_predictions(conala, shared, name, bleu, exact_match):
    predictions = (shared / f"predictions/mariancg-conala-{name}.txt").read_text().removesuffix("\n").split("\n")
    scores = score(predictions, conala["test"]["references"])
    assert (round(scores["bleu"], 2), round(scores["exact_match"], 2)) == (bleu, exact_match)


def lines(path):
    return path.read_text().removesuffix("\n").split("\n")


@pytest.mark.parametrize(
    ("predictions", "data", "protocol", "bleu", "exact_match"),
    [
        ("roberta-java-cs", "codexglue-java-cs", "codexglue", 77.46, 56.1),
        ("mariancg-conala-13k", "mariancg-13k", "mariancg", 30.38, 6.2),
        ("mariancg-conala-26k", "mariancg-26k", "mariancg", 33.98, 10.2),
    ],
)
def test_published_predictions(shared, predictions, data, protocol, bleu, exact_match):
    references = load_data(data, from_folder=shared)["test"]["references"]
    scores = score(lines(shared / f"predictions/{predictions}.txt"), references, protocol=protocol)
    assert (round(scores["bleu"], 2), round(scores["exact_match"], 2)) == (bleu, exact_match)


def test_skcoder_is_the_mean_of_each_rows_bleu():
    predictions, references = ["f(a, b, c)", "x = y + 1", ""], ["f(a, b, d)", "x = y + 1", "x"]
    alone = [score([one], [other])["bleu"] for one, other in zip(predictions, references, strict=True)]
    assert score(predictions, references, protocol="skcoder")["bleu"] == pytest.approx(sum(alone) / 3)


def test_code_tokens():
    assert code_tokens("myVar_1 += f('é', \"HTTPGet\")") == "my Var_1 + = f ( ` é ` , ` HTTPGet ` )".split()  # noqa: SIM905


CODE = st.text("ab(.", max_size=15)


@given(st.lists(st.tuples(CODE, CODE), min_size=1, max_size=6))
def test_bleu_equals_sacrebleus_on_the_same_tokens(rows):
    predictions, references = zip(*rows, strict=True)
    spaced = [[" ".join(code_tokens(code)) for code in side] for side in (predictions, references)]
    theirs = sacrebleu.corpus_bleu(spaced[0], [spaced[1]], tokenize="none", smooth_method="none", force=True)
    assert score(predictions, references)["bleu"] == pytest.approx(theirs.score)


def test_any_reference_may_match():
    scores = score(["f(a, b)", "x = y + 1"], [["a much longer other answer than this", "f(a,b)"], "x=y+1"])
    assert (scores["bleu"], scores["exact_match"]) == (100, 100)
    assert scores["signature"].startswith("protocol:conala|rows:2|refs:var|")


@pytest.mark.parametrize(("predictions", "references"), [([], []), (["a"], ["a", "b"]), (["a"], [[]])])
def test_rows_that_do_not_pair_up_are_refused(predictions, references):
    with pytest.raises(SagkitError):
        score(predictions, references)
