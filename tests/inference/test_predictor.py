from sagkit.generators.encoder_decoder import Output
from sagkit.inference.predictor import Refiner
from sagkit.languages.tokens import lexical_tokens, masked_text


class Scripted:
    """Stands for both models, so that the loop's own decisions can be read off."""

    def __init__(self, script):
        self.script, self.asked = script, []

    def generate(self, rows):
        shown = [masked_text(row["draft"], row["mask_spans"]) for row in rows]
        self.asked += shown
        return [Output(self.script[text], False, False) for text in shown]

    def probabilities(self, _, drafts):
        return [([0.2 if "bad" in token else 0.9 for token in lexical_tokens(draft)], False) for draft in drafts]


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


def test_a_run_of_doubtful_tokens_is_one_mask_and_a_settled_row_stops():
    models = Scripted(SCRIPT)
    traces = Refiner(models, models).refine(["a", "b"], ["hit", "other"], 0.5, 5, answer_round=4)
    assert outputs(traces) == [["f(bad1 bad2)", "f(x)", "f(x)"], ["g", "g"]]
    assert [trace.prediction for trace in traces] == ["f(x)", "g"]
    assert traces[0].as_json()["rounds"][1]["masked_draft"] == "f(<mask>)"


def test_without_a_reviewer_the_draft_goes_back_whole():
    assert outputs(Refiner(Scripted(SCRIPT), None).refine(["a"], ["hit"], None, 1)) == [["f(bad1 bad2)", "h"]]


def test_thresholds_share_their_work():
    models = Scripted(SCRIPT)
    refiner = Refiner(models, models)
    for threshold in (0.1, 0.3, 0.5):
        refiner.refine(["a"], ["hit"], threshold, 3)
    assert sorted(models.asked) == ["f(<mask>)", "f(bad1 bad2)", "f(x)", "h", "hit"]


def test_the_hit_that_gives_the_most_promising_draft_is_picked():
    models = Scripted({"a": "f(bad1)", "b": "f(x)", "c": "f", "": "never"})
    refiner = Refiner(models, models)
    picks = refiner.picked(["s", "t", "u"], [["a", "c", "b", ""], ["c"], ["b", "a"]])
    assert picks == ["b", "c", "b"]
    assert sorted(models.asked) == ["a", "a", "b", "b", "c"]
    assert refiner.refine(["s"], picks[:1], None, 0)[0].prediction == "f(x)"
    assert len(models.asked) == 5


def test_the_earlier_of_two_equal_hits_is_picked():
    models = Scripted({"a": "f(x)", "b": "f(x)"})
    assert Refiner(models, models).picked(["s"], [["b", "a"]]) == ["b"]
