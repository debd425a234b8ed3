import json

import pytest
from datasets import Dataset, DatasetDict

import sagkit
from sagkit.execution.differential.inputs.parameters import declared_types, python_parameters

COVERED = {
    "def total(arr, n):\n    return sum(arr[i] for i in range(n))": "def total(arr, n):\n    return sum(arr[1:n])",
    "def show(n):\n    print(n, n * n)": "def show(n):\n    print(n, n + n)",
    "def flip(xs):\n    xs[:] = xs[::-1]": "def flip(xs):\n    xs = xs[::-1]",
    "def pow(a, b):\n    return a**b": "",
    "def third(n):\n    return n / 3": "def third(n):\n    return n // 3",
    "def shout(s):\n    return s.upper() + '!'": "def shout(s):\n    return s.upper()",
    "def share(a, b):\n    return a // b": "def share(a, b):\n    return a % b",
    "def ends(xs):\n    return xs[0], {'last': xs[-1]}": "def ends(xs):\n    return [xs[0], {'last': xs[-1]}]",
}
UNCOVERED = [
    "def f(n):\n    return helper(n)",
    "def f(n:",
    "x = 1",
    "def f(n):\n    return 7",
    "import random\ndef f(n):\n    return random.random()",
    "calls = []\ndef f(n):\n    calls.append(n)\n    return len(calls)",
    "seen = []\ndef f(n):\n    seen.append(n)\n    return sum(seen) + 7 * len(seen)",
    "def f(n):\n    while True:\n        n += 1",
    "def f(n):\n    return object()",
]
TIED = ["max(xs, key=xs.count)", "max(xs[::-1], key=xs.count)", "None"]


def rows_of(targets, **columns):
    rows = Dataset.from_dict({"source": [f"task {at}" for at in range(len(targets))], "target": targets, **columns})
    return sagkit.load_data(DatasetDict(train=rows))


def test_made_tests_pass_the_answer_and_fail_a_wrong_one(needs, capsys):
    needs("bwrap")
    data = rows_of([*COVERED, *UNCOVERED])
    tested = sagkit.MakeTests()(data)["train"]
    assert "made tests for 8 of the 17 rows" in capsys.readouterr().err
    assert [bool(tests) for tests in tested["tests"]] == [True] * len(COVERED) + [False] * len(UNCOVERED)
    assert tested["tests"] == sagkit.MakeTests()(data)["train"]["tests"]
    options = {"tests": tested["tests"][: len(COVERED)], "language": "python", "execute": sagkit.Execution()}
    rates = [sagkit.score(list(codes), list(COVERED), **options)["pass@1"] for codes in (COVERED, COVERED.values())]
    assert rates == [100, 0]


def test_another_right_answer_passes_the_made_tests_and_a_wrong_one_fails(needs):
    needs("bwrap")
    answers = [  # The row's own, another right one and a wrong one.
        ("xs: list[str]", "return list(set(xs))", "return list(dict.fromkeys(xs))", "return xs[:1]"),
        ("xs: list[int]", "return [x for x in {*xs} - {0}]", "return sorted({*xs} - {0})[::-1]", "return xs"),
        ("xs: list[int]", "return max(set(xs), key=xs.count)", "return max(xs[::-1], key=xs.count)", "return 0"),
        ("xs: list[int]", "return [x / 10 * 3 for x in xs]", "return [x * 0.3 for x in xs]", "return xs"),
        ("n: int", "return {'a': (n / 10 * 3,)}", "return {'a': (n * 0.3,)}", "return {'a': (n * 0.31,)}"),
        ("n: int", "print('is', n / 10 * 3)", "print('is', n * 0.3)", "print('is', n * 0.31)"),
        ("xs: list[int]", "xs[:] = [x / 10 * 3 for x in xs]", "xs[:] = [x * 0.3 for x in xs]", "pass"),
        ("n: int", "hash = [n]; return hash * 2", "return [n, n]", "return [n]"),
    ]
    own, other, wrong = ([f"def f({row[0]}):\n    {row[at]}" for row in answers] for at in (1, 2, 3))
    tests = sagkit.MakeTests(count=20)(rows_of(own))["train"]["tests"]
    options = {"tests": tests, "language": "python", "execute": sagkit.Execution()}
    assert [sagkit.score(codes, own, **options)["pass@1"] for codes in (own, other, wrong)] == [100, 100, 0]


def test_an_answer_that_reads_its_surroundings_gets_no_tests(needs):
    needs("bwrap")
    bodies = [
        "import random\n    return n + (random.random() < 0.01)",
        "from random import Random as R\n    return n + R(0).randrange(9)",
        "import numpy as np\n    return n + int(np.random.rand() < 0.01)",
        "import time\n    return n + int(time.time() // 1e6)",
        "from datetime import date\n    return date.today().year - n",
        "import os\n    return os.environ['HOME'] * n",
        "return hash(str(n))",
        "return n + id(None)",
        "return str(len) + str(f) + str(n)",
    ]
    assert not any(sagkit.MakeTests()(rows_of([f"def f(n: int):\n    {body}" for body in bodies]))["train"]["tests"])


def test_given_tests_stay_and_public_ones_are_others(cli, needs, tmp_path):
    needs("bwrap")
    first, second, *_ = COVERED
    rows = [{"source": "a", "target": first}, {"source": "b", "target": second, "tests": "assert show(1) is None"}]
    (tmp_path / "rows.jsonl").write_text(
        "".join(json.dumps(row) + "\n" for row in [*rows, {"source": "c", "target": "1"}])
    )
    options = "--set=tests.public=2", "--set=tests.drop_untested=true"
    assert cli("augment", "rows.jsonl", "--mode", "tests", *options, "-o", "out").returncode == 0
    made, given = sagkit.load_data(tmp_path / "out")["train"]
    assert (len(json.loads(made["tests"])), len(made["public_tests"])) == (8, 2)
    assert not set(json.loads(made["tests"])) & set(made["public_tests"])
    assert (given["tests"], given["public_tests"]) == ("assert show(1) is None", None)


def summary(own, depth=0):
    return summary(own.parts[0], depth + 1) if own.kind == "list" else f"{own.kind.name}{depth}"


@pytest.mark.parametrize(
    ("source", "code", "expected"),
    [
        ("int f(int a[][MAX], vector < string > & b, char * c) { }", "def f(a, b, c): pass", "INT2 STRING1 STRING0"),
        ("static int f(double[] a, char b, List<Boolean> c) { }", "def f(a, b, c): pass", "FLOAT1 CHAR0 BOOL1"),
        ("int F(map<int, int> m, char s[]) {", "def f(a, b): pass", "MAP0 STRING0"),
        ("", "def f(a: list[list[float]], b: str, c: list): pass", "FLOAT2 STRING0 INT1"),
        ("", "def f(a, b, c, d):\n return a[0][1], len(b), c.lower(), d + 1", "INT2 INT1 STRING0 INT0"),
    ],
)
def test_parameters_come_from_the_source_the_annotations_or_the_use(source, code, expected):
    names = "abcd"[: len(expected.split())]
    found = python_parameters(code, names, dict(zip(names, declared_types(source, "f"), strict=False)))
    assert list(map(summary, found)) == expected.split()


def made_tests(sources, targets, **columns):
    rows = Dataset.from_dict({"source": sources, "target": targets, **columns})
    return sagkit.MakeTests(count=30)(sagkit.load_data(DatasetDict(train=rows)))["train"]["tests"]


def test_the_main_function_is_tested_and_not_its_helper(needs):
    needs("bwrap")
    main, helper = "def area(n):\n    return square(n) * 3\n", "def square(n):\n    return n * n\n"
    demonstration, unused = "def main():\n    print(area(2))\n", "def cube(n):\n    return n**3\n"
    sources = ["Use the square of n.", "Compute it.", "Find the area.", "Write square(n)."]
    tests = made_tests(sources, [main + helper, main + helper + demonstration, main + helper + unused, helper + main])
    assert [row[0].partition("(")[0] for row in tests] == ["assert area"] * 3 + ["assert square"]


def test_every_reference_passes_the_made_tests(needs):
    needs("bwrap")
    first, last, other = (f"def f(xs: list[int]):\n    return {result}" for result in TIED)
    agreed, disputed = made_tests(["a", "b"], [first] * 2, references=[[last, first], [first, other]])
    [alone] = made_tests(["a"], [first])
    options = {"language": "python", "execute": sagkit.Execution()}
    assert [sagkit.score([last], None, tests=[tests], **options)["pass@1"] for tests in (agreed, alone)] == [100, 0]
    assert not disputed


def test_an_edge_case_is_tested_only_if_the_source_speaks_of_it(needs):
    needs("bwrap")
    sources = ["Halve n.", "Halve a non-negative n.", "Halve n, even if negative.", "f(-4) is -2", "int f(int n) {"]
    tests = made_tests(sources, ["def f(n):\n    return n // 2"] * len(sources))
    assert [any("f(-" in test for test in row) for row in tests] == [False, False, True, True, True]


def test_a_call_that_the_answer_refuses_is_no_test(needs):
    needs("bwrap")
    [tests] = made_tests(["a"], ["def f(n):\n    assert n % 2\n    if n > 50:\n        raise ValueError\n    return n"])
    assert {int(test.split()[-1]) for test in tests} <= set(range(1, 50, 2))
