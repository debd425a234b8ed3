from sagkit.generators.drafter import Output
from sagkit.inference.predictor import Predictor, TopHit
from sagkit.inference.traces import Trace
from sagkit.languages.masks import masked_text
from sagkit.languages.tokens import lexical_tokens
from sagkit.reviewers.base import Draft, DraftReview
from sagkit.reviewers.controls import MaskControl


class Scripted:
    """Both a `Drafter` and a `Reviewer`, so that the predictor's decisions can be read off."""

    def __init__(self, script):
        self.script, self.asked = script, []

    def draft(self, prompts, sampling):
        shown = [masked_text(prompt.draft, prompt.mask_spans) for prompt in prompts]
        self.asked += shown
        return [Output(self.script[text], False, False) for text in shown]

    def review(self, drafts):
        return [DraftReview([0.2 if "bad" in token else 0.9 for token in lexical_tokens(d.code)]) for d in drafts]


SCRIPT = {
    "hit": "f(bad1 bad2)",
    "f(<mask>)": "f(x)",
    "f(x)": "f(x)",
    "other": "g",
    "g": "g",
    "f(bad1 bad2)": "h",
    "h": "h",
}


def outputs(traces):
    return [[one.output for one in trace.rounds] for trace in traces]


def predictor_of(script):
    models = Scripted(script)
    return Predictor(models, reviewer=models), models.asked


def test_a_run_of_doubtful_tokens_is_one_mask_and_a_settled_row_stops():
    predictor = predictor_of(SCRIPT)[0]
    traces = predictor.predict(["a", "b"], [["hit"], ["other"]], predictor.masking(0.5, 5), answer_round=4)
    assert outputs(traces) == [["f(bad1 bad2)", "f(x)", "f(x)"], ["g", "g"]]
    assert [trace.prediction for trace in traces] == ["f(x)", "g"]
    assert traces[0].as_json()["rounds"][1]["masked_draft"] == "f(<mask>)"
    assert Trace.from_json(traces[0].as_json()) == traces[0]


def test_without_a_reviewer_the_draft_goes_back_whole():
    predictor = Predictor(Scripted(SCRIPT))
    traces = predictor.predict(["a"], [["hit"]], predictor.masking(None, 1))
    assert outputs(traces) == [["f(bad1 bad2)", "h"]]


def test_without_a_drafter_the_answer_is_the_top_hit():
    assert outputs(Predictor(TopHit()).predict(["a"], [["hit"]])) == [["hit"]]


def test_thresholds_share_their_work():
    predictor, asked = predictor_of(SCRIPT)
    for threshold in (0.1, 0.3, 0.5):
        predictor.predict(["a"], [["hit"]], predictor.masking(threshold, 3))
    assert sorted(asked) == ["f(<mask>)", "f(bad1 bad2)", "f(x)", "h", "hit"]


def test_an_oracle_masks_rows_of_one_source_by_their_own_references():
    predictor = predictor_of({"hit": "a b", "<mask> b": "first", "a <mask>": "second"})[0]
    masking = predictor.masking(0.5, 1)
    masking.reviewer = MaskControl("oracle", predictor.reviewer, [["x b"], ["a x"]], 0)
    traces = predictor.predict(["s", "s"], [["hit"]] * 2, masking)
    assert outputs(traces) == [["a b", "first"], ["a b", "second"]]


def test_the_hit_whose_draft_has_the_highest_utility_is_selected():
    predictor, asked = predictor_of({"a": "f(bad1)", "b": "f(x)", "c": "f", "": "never"})
    assert predictor.select(["s", "t", "u"], [["a", "c", "b", ""], ["c"], ["b", "a"]]) == ["b", "c", "b"]
    assert sorted(asked) == ["a", "a", "b", "b", "c"]
    assert predictor.predict(["s"], [["b"]])[0].prediction == "f(x)"
    assert len(asked) == 5


def test_the_earlier_of_two_equal_hits_is_selected():
    assert predictor_of({"a": "f(x)", "b": "f(x)"})[0].select(["s"], [["b", "a"]]) == ["b"]


def test_an_oracle_reads_code_as_its_language_does():
    oracle = MaskControl("oracle", Scripted({}), [["SELECT a"]], 0, "sql")
    assert oracle.review([Draft("s", "select b")])[0].probabilities == [1, 0]
