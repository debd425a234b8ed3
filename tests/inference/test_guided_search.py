"""The guided search's parts: the copy model, the lattice, and the engine's decoding of many hypotheses."""

import math
import random
import re
from itertools import product

import pytest
import torch
from checkpoints import slow
from datasets import Dataset

from sagkit import load_generator
from sagkit.engine.tree_search import tree_search
from sagkit.inference.lattice import Lattice
from sagkit.languages.imports import with_guessed_imports
from sagkit.languages.nesting import nesting_depths
from sagkit.languages.tokens import lexical_tokens
from sagkit.reviewers.copy_model import CopyModel

SOURCE = "int g(int p, int q) { int t = INT_MAX; if (p > q) { t = (p + 7) * q; q = t - 1; } return t + q; }"
ANSWER = (
    "def g(p, q):\n    t = sys.maxsize\n    if p > q:\n        t = (p + 7) * q\n        q = t - 1\n    return t + q"
)


@pytest.fixture(scope="module")
def copy_model():
    """It has seen the same forms under other names."""

    def renamed(code, names):
        new = dict(zip("gpqt7", names, strict=True))
        return "".join(new.get(piece, piece) for piece in re.split(r"\b", code))

    names = list(product("fh", "ab", "cd", "xy", "23"))
    return CopyModel.fitted(*([renamed(code, own) for own in names] for code in (SOURCE, ANSWER)), "cpp")


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("\n        q = t - 1", ""),
        ("(p + 7)", "p + 7"),
        ("sys.maxsize", "INT_MAX"),
        ("        q = t", "    q = t"),
        ("t - 1", "t - 1 - p"),
        ("\n    return t + q", ""),
    ],
)
def test_an_answer_that_strays_from_its_source_costs_more(copy_model, right, wrong):
    start = copy_model.start(SOURCE)
    assert start.extended(ANSWER).final_cost < 0.5
    assert start.extended(ANSWER.replace(right, wrong)).final_cost > 2


def test_the_cost_does_not_depend_on_how_the_text_is_split(copy_model):
    text, rng = ANSWER.replace("    q = t", "q = tally"), random.Random(0)
    for _ in range(20):
        alignment, cuts = copy_model.start(SOURCE), sorted(rng.sample(range(len(text)), 25))
        for start, end in zip([0, *cuts], [*cuts, None], strict=True):
            alignment = alignment.extended(text[start:end])
        assert alignment.final_cost == pytest.approx(copy_model.start(SOURCE).extended(text).final_cost)
    assert copy_model.start("").extended("x = 1").final_cost >= 0


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("cpp", "int f() { if (A) B; else if (C) { while (D) E; } else F; return G; }"),
        ("java", "int f() { if (A) B(); else if (C) { while (D) E(); } else F(); return G; }"),
        ("python", "def f():\n if A: B\n elif C:\n  while D: E\n else: F\n return G"),
    ],
)
def test_nesting_is_the_same_in_any_language_and_layout(language, code):
    depths = dict(zip(lexical_tokens(code), nesting_depths(code, language), strict=True))
    assert [depths[name] for name in "fABCDEFG"] == [0, 1, 2, 1, 2, 3, 2, 1]
    assert nesting_depths("add é and b", "english") == [0] * 4


def searched(copy_model, programs):
    """The lattice's answers, for a model that writes a character at a time and gives `programs` these weights."""
    lattice, live = Lattice(copy_model.start(SOURCE), chr, [0]), [""]

    def mass(prefix):
        return sum(weight for program, weight in programs.items() if f"{program}\0".startswith(prefix))

    def choices(prefix):
        letters = {f"{program}\0"[len(prefix)] for program in programs if program.startswith(prefix)}
        pairs = [(ord(letter), math.log(mass(prefix + letter) / mass(prefix))) for letter in letters]
        return sorted(pairs, key=lambda pair: -pair[1])

    decoded = 0
    while live:
        decoded += len(live)
        live = [live[parent] + chr(token) for parent, token in lattice.advance(list(map(choices, live)))]
    assert lattice.decoded == decoded
    return ["".join(map(chr, ids[:-1])) for ids in lattice.answers()], decoded


def test_a_faithful_answer_beats_a_likelier_one_that_drops_a_statement(copy_model):
    assert searched(copy_model, {ANSWER.replace("\n        q = t - 1", ""): 0.9, ANSWER: 0.1})[0][0] == ANSWER


@pytest.mark.parametrize("repeating", [ANSWER.replace("7", "1000000007"), f"{ANSWER} + q"], ids=["digits", "terms"])
def test_an_answer_may_repeat_itself(copy_model, repeating):
    assert searched(copy_model, {repeating: 1})[0] == [repeating]


def test_a_draft_that_ends_at_once_is_no_answer(copy_model):
    assert searched(copy_model, {ANSWER: 0.9, "": 0.05, "def g(p, q):": 0.05})[0] == [ANSWER]


def test_a_loop_is_given_up(copy_model):
    answers, decoded = searched(copy_model, {ANSWER.replace("7", "1" + "0" * 500): 1})
    assert not answers and decoded < len(ANSWER)


def test_an_idiom_that_the_generator_is_sure_of_may_add_words(copy_model):
    idiom = ANSWER.replace("t - 1", "[t for k in range(t)][0] - 1")
    assert searched(copy_model, {idiom: 0.999, ANSWER: 0.001})[0][0] == idiom


def test_variants_are_combined_and_what_they_share_is_decoded_once(copy_model):
    programs = {
        ANSWER.replace("p, q", first).replace("t - 1", second): weight * other
        for first, weight in (("p, q", 0.7), ("p,q ", 0.3))
        for second, other in (("t - 1", 0.6), ("t  -1", 0.4))
    }
    answers, decoded = searched(copy_model, programs)
    assert answers == sorted(programs, key=programs.get, reverse=True)
    assert decoded < 1.3 * len(ANSWER)


class Recorder:
    """A frontier that forks and drops hypotheses at random, and keeps what the engine said of each."""

    def __init__(self, number):
        self.rng, self.live, self.seen, self.length = random.Random(number), [()], {}, 3 + 2 * number

    def advance(self, choices):
        self.seen |= dict(zip(self.live, choices, strict=True))
        options = [(parent, token) for parent, own in enumerate(choices) for token, _ in own[:3]]
        children = self.rng.sample(options, self.rng.randint(1, 3)) if len(self.live[0]) < self.length else []
        self.live = [(*self.live[parent], token) for parent, token in children]
        return children


@pytest.mark.gpu
@pytest.mark.parametrize("architecture", ["llama", "mbart", *slow("marian")])
def test_each_hypothesis_gets_the_probabilities_that_transformers_gives_it(architecture, either_layout):
    rows = [{"source": "a b c d e f"[: 2 * count + 1], "target": "x = y + z * w"} for count in range(4)]
    generator = load_generator("scratch", Dataset.from_list(rows), architecture=architecture, dropout=0)
    model, prompts = generator.model.eval(), [own.ids for own in generator.inputs(rows)]
    for prompt, frontier in zip(prompts, tree_search(model, prompts, Recorder, torch.float32, 3, 8), strict=True):
        assert max(map(len, frontier.seen)) == min(frontier.length, 7)
        for ids, choices in frontier.seen.items():
            given = {"input_ids": [*prompt, *ids]}
            if model.config.is_encoder_decoder:
                start = model.generation_config.decoder_start_token_id
                given = {"input_ids": prompt, "decoder_input_ids": [start, *ids]}
            logits = model(**{name: torch.tensor([own], device=model.device) for name, own in given.items()}).logits
            expected = logits[0, -1].log_softmax(-1)[[token for token, _ in choices]].tolist()
            assert [value for _, value in choices] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("code", "imports"),
    [
        ("def f(x):\n    return ceil(sqrt(x)) + sys.maxsize", "import sys\nfrom math import ceil, sqrt\n"),
        ("def f(log):\n    return deque(log), helper(e)", "from collections import deque\n"),
        ("    return sqrt(x)", ""),
    ],
)
def test_only_standard_names_are_imported(code, imports):
    assert with_guessed_imports(code) == imports + code
