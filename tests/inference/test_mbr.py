import pytest

from sagkit.inference.mbr import mbr_utilities


def test_the_utility_is_the_mean_of_the_reviewers_estimate_and_the_agreement():
    # The stand-ins have 4, 2 and 2 tokens, so the answer is taken to have 2.
    scores = mbr_utilities(["a b c d", "a b"], [([0.5] * 4, False), ([0.9, 0.7], False)], ["a x"])
    assert scores == pytest.approx([(4 / 6 + (1 + 4 / 6 + 2 / 6) / 3) / 2, (3.2 / 4 + (4 / 6 + 1 + 2 / 4) / 3) / 2])


def test_a_sure_fragment_loses_to_a_whole_draft():
    fragment, whole = mbr_utilities(["f", "f ( x )"], [([0.99], False), ([0.8] * 4, False)], ["g ( y )", "h ( z )"])
    assert whole > fragment


def test_tokens_that_the_reviewer_never_saw_earn_nothing():
    drafts = ["a b c d"] * 2
    cut, wrong = mbr_utilities(drafts, [([0.5, 0.5, 1.0, 1.0], True), ([0.5, 0.5, 0.0, 0.0], False)], [])
    assert cut == wrong


def test_empty_drafts_have_a_score():
    assert mbr_utilities(["", ""], [([], False)] * 2, ["", ""]) == [0.5, 0.5]
