import pytest

from sagkit.core.errors import SagkitError
from sagkit.languages.expressions import Expression

VALUES = {"v": [3, 1, 2], "s": " Ab c", "n": 3, "row": {"id": "a", "tags": ["x"]}, "m": [[1, 2], [3, 4]]}


@pytest.mark.parametrize(
    "text",
    [
        "0 < n <= len(v) < 3",
        "n and s or v",
        "n in range(10**9)",
        "not v or -n // 2 + n % 2 * 2**10 - (1 << n) / 4",
        "v[-1], v[::-1], s[1:n], m[1][0] if n in v else None",
        "all(a <= b for a, b in zip(v, v[1:]))",
        "any(v[i] == 1 for i in range(10**9))",
        "[x * y for r in m for x in r if x > 1 for y in range(x)]",
        "{k: i for i, k in enumerate(s)}, {x % 2 for x in v}, {1: (2,)}, {1, 2} <= set(v)",
        "sorted(v, reverse=True), max([], default=n), sum(v), abs(-n), round(2.55, 1), list(reversed(v))",
        "s.strip().lower().split(), '-'.join(c for c in s if c.isalpha()), s.replace(' ', '__')",
        "row.get('no') is None and 'x' in row['tags'] and list(row.items())",
        "[n for n in range(n)] + [n]",
    ],
)
def test_the_value_is_pythons(text):
    assert Expression(text, "here")(VALUES) == eval(text, dict(VALUES))


def test_names_are_those_of_values():
    assert Expression("max(x + k for x in v) < max and true and [y for y in y]", "here").names == {"k", "v", "max", "y"}


@pytest.mark.parametrize(
    "text",
    [
        *("", "n = 1", "n; n", "n >", "\0", "s.__class__", "s.format(n)", "v.clear()", "open(s)", "(lambda: 1)()"),
        *("f'{n}'", "(k := 1)", "[*v]", "{**row}", "sorted(v, key=n)", "[1 for v[0] in v]", "n @ n", "b'a'"),
        *("[x async for x in v]", "-" * 50 + "n", "(" * 900 + ")" * 900, "n" * 2001),
    ],
)
def test_other_syntax_is_refused(text):
    with pytest.raises(SagkitError, match=r"^--where: .* cannot be used"):
        Expression(text, "--where")


@pytest.mark.parametrize(
    "text",
    [
        *("9**9**9", "1 << 10**12", "s * 10**12", "10**12 * v", "sum(range(10**12))", "2**4000 * 2**4000 > 0"),
        "str([[0] * 10**4] * 10**4)",
        "[1 for a in range(10**6) for b in range(10**6) if false]",
        "('a' * 10**5).replace('', 'b' * 10**5)",
        "('a' * 10**5).join('b' * 10**5)",
        "set(range(0, 10**5 * (2**61 - 1), 2**61 - 1))",
    ],
)
def test_work_is_limited(text):
    with pytest.raises(SagkitError, match="was stopped"):
        Expression(text, "here")(VALUES)


@pytest.mark.parametrize("text", ["v[9]", "n / 0", "'%9999999999d' % n", "n.count(1)", "sum(m, [])", "other", "s < n"])
def test_a_failure_is_explained(text):
    with pytest.raises(SagkitError, match=r"^here: "):
        Expression(text, "here")(VALUES)
