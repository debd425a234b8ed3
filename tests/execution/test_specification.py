import pytest

from sagkit.core.errors import SagkitError
from sagkit.execution.differential.calls.bare_methods import as_file
from sagkit.execution.differential.inputs.specification import (
    check_specification,
    example_calls,
    precondition_of,
    unused,
)
from sagkit.languages.outline import functions_of

CODE = """struct Stats {
  int topSum(vector<int> v, int maxCount, bool strict = false) { return 0; }
  int topSum(vector<int> v) { return 0; }
};
int pass(int n, int N) { return n; }"""
FUNCTIONS = LONG, SHORT, PASS = functions_of(CODE, "cpp")


@pytest.mark.parametrize(
    ("example", "function", "calls"),
    [
        ("topSum([1, -2], 3)", LONG, [[[1, -2], 3]]),
        ("assert top_sum((1, 2), 3, true) == anything(4)", LONG, [[[1, 2], 3, True]]),
        ("Stats.TopSum(max_count=3, v=[null]);", LONG, [[[None], 3]]),
        ("Stats::topSum(['true'])", SHORT, [[["true"]]]),
        ("pass(N=1, n=2)", PASS, [[2, 1]]),
        ("topSum([1])", LONG, []),
        ("topSum([1], 2)", SHORT, []),
        ("Other.topSum([1])", SHORT, []),
        ("topSum([1], v=[2])", LONG, []),
        ("topSum([1], strict=True)", LONG, []),
    ],
)
def test_examples_are_matched_with_their_function(example, function, calls):
    assert example_calls([example], function) == calls


def test_a_bare_method_is_of_any_class():
    [function] = functions_of(as_file("static int half(int n) { return n / 2; }", "java"), "java")
    assert example_calls(["Numbers.half(4)"], function) == [[4]]


def test_a_caller_may_change_the_arguments():
    example_calls(["topSum([1])"], SHORT)[0][0].clear()
    assert example_calls(["topSum([1])"], SHORT) == [[[1]]]


def test_preconditions_apply_by_their_names():
    rules = ["v[0] > 0", "0 <= max_count <= len(v)", "not strict", "pass: n < N", "other: len(v) > 9"]
    long, short, passing = (precondition_of(rules, function) for function in FUNCTIONS)
    calls = [[[1], 1], [[1], 2], [[], 0], [[1], 1, True]]
    assert list(map(long, calls)) == [True, False, False, False]
    assert (short([[1]]), short([[0]]), passing([1, 2]), passing([2, 1])) == (True, False, True, False)
    assert unused(["topSum([])", "topSun([])", "pass(1)"], [*rules, "w > 0"], FUNCTIONS) == [
        "topSun([])",
        "pass(1)",
        "other: len(v) > 9",
        "w > 0",
    ]


@pytest.mark.parametrize("text", ["", "f", "f(x)", "f(1", "f(1)(2)", "f(*[1])", "f(**{})", "f(1) > 2", "f(1); f(2)"])
def test_a_bad_example_is_named(text):
    with pytest.raises(SagkitError) as raised:
        check_specification([text], [], "Row 3")
    assert str(raised.value).startswith(f"Row 3: the example {text!r}")


def test_bad_preconditions_are_named():
    check_specification(["f(1)"], ["f: n > 0", "v[1:] == v[:-1]"], "Row 3")
    with pytest.raises(SagkitError, match="Row 3: 'n > 0 && m' cannot be used"):
        check_specification([], ["f: n > 0 && m"], "Row 3")
    with pytest.raises(SagkitError, match="must be a list of strings"):
        check_specification([], "n > 0", "Row 3")
