"""Finding the code in what chat models answer."""

import pytest

from sagkit.languages.demonstrations import without_demonstration
from sagkit.languages.replies import extract_code

RIGHT, WRONG = "def half(n):\n    return n // 2", "def half(n):\n    return n * 2"
CPP = "int half(int n) {\n  return n / 2;\n}"


def fenced(code, tag="python", indent=""):
    return "\n".join(indent + line for line in f"```{tag}\n{code}\n```".split("\n"))


@pytest.mark.parametrize(
    "reply",
    [
        fenced(RIGHT),
        fenced(RIGHT, "").replace("\n", "\r\n"),
        f"Sure! Here it is: {fenced(RIGHT)}\nIt rounds down.",
        f"```Python\n{RIGHT}",
        f"```python\n{RIGHT}```",
        f"{RIGHT}\n```\n",
        f"~~~py\n{RIGHT}\n~~~",
        f"<think>\n{fenced(WRONG)}\nNo.\n</think>\n\n{RIGHT}",
        f"{fenced(WRONG)}\nThat doubles it.\n</think>\n{fenced(RIGHT)}",
        f"An open ```python\n{WRONG}\nNo.</think>{fenced(RIGHT)}",
        f"[THINK]{fenced(WRONG)}[/THINK]{RIGHT}",
        f"1. Define it:\n{fenced(RIGHT, indent='   ')}\n2. Call it.",
        f"- Step\n  - Deeper\n{fenced(RIGHT, indent=' ' * 6)}",
        f"1. ```python\n   {RIGHT.replace(chr(10), chr(10) + '   ')}\n   ```",
        f"{fenced('pip install numpy', 'bash')}\n{fenced(RIGHT)}\n{fenced('2', 'text')}",
        f"{fenced(RIGHT)}\nUse it:\n{fenced('print(half(4), half(5), half(6), half(7), half(8))')}",
        f"You call it so:\n{fenced('half(4)')}\n{fenced(RIGHT)}",
        f"{fenced(WRONG)}\nWait, that is wrong.\n{fenced(RIGHT)}",
        f"Here is the function:\n\n{RIGHT}\n\nIt rounds down.\n- `n` is a number",
        f"<think>a</think><answer>\n{RIGHT}\n</answer>",
        f"{fenced(RIGHT)}\nAlternatively:\n{fenced(WRONG)}\nOr:\n{fenced(WRONG)}",
        f"{fenced(WRONG)}\nWait, I need another approach:\n{fenced(RIGHT)}",
        f"[PYTHON]\n{RIGHT}\n[/PYTHON]",
        f"{RIGHT}\n```\nIt rounds down.",
        f"{RIGHT}\n```\nUse it:\n{fenced('print(half(4))')}",
        f"{RIGHT}\n\nUse it so:\n{fenced('print(half(4))')}",
        f"```python\n{RIGHT}\n     ```\nIt rounds down.",
        f"```python\n{WRONG}\n{fenced(RIGHT)}",
        f"{fenced(RIGHT)}\n{fenced('def half(n): ...')}\n{fenced('def test_half(): assert half(4) == 9')}",
        f"{fenced(RIGHT)}\nThe last line rounds down:\n{fenced('return n // 2')}\n{fenced('n = 4')}",
    ],
)
@pytest.mark.parametrize("language", ["python", None])
def test_the_answer_is_found(reply, language):
    assert extract_code(reply, language) == RIGHT


HELPER, USER = "def low(x):\n    return math.floor(x)", "def half(n):\n    return low(n / 2)"
STEPS = ["import json", "rows = json.load(file)", "rows = sorted(rows)", "print(rows)"]
SOLVE = "n = int(input())\nprint(half(n))"
TWICE, MAIN = "int twice(int n) {\n  return half(n) * 4;\n}", "int main() {\n  return half(2);\n}"


@pytest.mark.parametrize(
    ("language", "blocks", "program"),
    [
        ("python", ["import math", HELPER, USER, "print(half(3))"], ["import math", HELPER, USER]),
        ("python", [USER, f"import math\n{HELPER}"], [f"import math\n{HELPER}", USER]),
        ("python", [f"import math\nimport os\n{HELPER}\n{WRONG}\nassert half(1)", USER], ["import math", HELPER, USER]),
        ("python", ["def other(): return 1", RIGHT], ["def other(): return 1", RIGHT]),
        ("python", ["half = lambda n: n // 2", "def test(): assert half(4)"], ["half = lambda n: n // 2"]),
        ("python", STEPS, STEPS),
        ("python", [*STEPS, "\n".join(STEPS)], ["\n".join(STEPS)]),
        ("python", ["sorted(x)", "x.sort()"], ["sorted(x)"]),
        ("python", [RIGHT, SOLVE], [RIGHT, SOLVE]),
        ("python", ["n = int(input())", "print(n // 2)"], ["n = int(input())", "print(n // 2)"]),
        ("python", [f"{WRONG}\n{SOLVE}", "print(int(input()) // 2)"], ["print(int(input()) // 2)"]),
        ("python", [f"{RIGHT}\ndef main(): serve()", "def main(): ask()"], [f"{RIGHT}\ndef main(): serve()"]),
        ("python", ["def go(): print(input())", "go()"], ["def go(): print(input())", "go()"]),
        ("python", [f"{WRONG}\n{SOLVE}", RIGHT], ["n = int(input())", RIGHT, "print(half(n))"]),
        ("python", [RIGHT, "from mine import half\ndef test_it(): assert half(2)"], [RIGHT]),
        ("cpp", ["void go() { cin >> n; cout << n; }", "int main() { go(); }"], None),
        ("cpp", ["int go(int n) { return n; }", "int main() { cin >> n; cout << go(n); }"], None),
        ("cpp", [TWICE, f"#include <map>\n{CPP}", MAIN], ["#include <map>", CPP, TWICE]),
        ("cpp", ["#include <map>", CPP.replace("/", "*"), CPP], ["#include <map>", CPP]),
    ],
)
def test_several_blocks_make_one_program(language, blocks, program):
    reply = "\nAnd then:\n".join(fenced(block, language) for block in blocks)
    assert extract_code(reply, language) == extract_code(reply) == "\n\n".join(program or blocks)


@pytest.mark.parametrize("request_text", ["def half(n):\n", "Halve it.\nassert half(4) == 2"])
def test_a_function_that_the_request_names_is_the_answer(request_text):
    reply = "\n".join(map(fenced, ["print(int(input()) + 1)", "def other(a: List): open('a')", RIGHT]))
    assert extract_code(reply, "python", request_text) == RIGHT


def test_tests_are_kept_where_they_were_asked_for():
    test = "def test_half(): assert half(4) == 2"
    assert extract_code(f"{fenced(RIGHT)}\n{fenced(test)}", None, "Write unit tests.") == f"{RIGHT}\n\n{test}"


@pytest.mark.parametrize(
    "reply",
    [
        "```sql\nSELECT a FROM t;\n```\nFor speed:\n```sql\nCREATE INDEX i ON t(a);\n```",
        "Here is the query:\nSELECT a FROM t;\nThis gives all of them.",
        "SQL: SELECT a FROM t;",
    ],
)
def test_the_query_is_found(reply):
    assert extract_code(reply, "sql") == "SELECT a FROM t;"


def test_a_body_may_end_with_the_fence_that_its_prompt_opened():
    assert extract_code("    return n // 2\n```\nIt rounds down.", "python") == "    return n // 2"


def test_the_language_chooses_among_blocks():
    reply = f"Your code:\n{fenced(CPP, 'c++')}\nbecomes\n{fenced(RIGHT)}\n{fenced('python half.py', 'sh')}"
    assert [extract_code(reply, name) for name in ("cpp", "python", "bash")] == [CPP, RIGHT, "python half.py"]
    steps = f"{fenced('SELECT a FROM t', 'sql')}\nand so\n{fenced('SELECT max(a) FROM t', 'sql')}"
    assert extract_code(steps, "sql") == "SELECT max(a) FROM t"
    assert [extract_code(text, "sql") for text in ("```SELECT 1```", "```sql SELECT 1```", "`SELECT 1`")] == [
        "SELECT 1"
    ] * 3


@pytest.mark.parametrize(
    ("code", "language"),
    [
        ("    return n // 2\n", "python"),
        ('def f():\n    """Use:\n    ```python\n    f()\n    ```\n    """\n    return 1', "python"),
        ("TEXT = '''\n```\nx\n```\n\nThis is the end.\n'''", "python"),
        ('answer = reply.split("</think>")[-1]', "python"),
        ('PROMPT = """<think>\nWhy?\n</think>\n"""', "python"),
        ('FENCE = "```"\nprint(FENCE + "```")', "python"),
        ("/*\n```\nf();\n```\n*/\nint f() { return 1; }", "java"),
        ("echo `date`", "bash"),
        ("`a${b}`", "javascript"),
        ("This sorts the list.\n\nIt is stable.", None),
        ("This is broken.\ndef f(:", "python"),
    ],
)
def test_plain_code_is_left_alone_and_survives_a_fence(code, language):
    assert extract_code(code, language) == code
    assert extract_code(f"````{language or ''}\n{code}\n````", language) == code.strip("\n")


def test_a_docstring_may_hold_a_fence_of_the_same_length():
    code = 'def f():\n    """Use:\n    ```python\n    f()\n    ```\n    """'
    assert extract_code(fenced(code)) == code


def test_reasoning_that_never_ends_has_no_answer():
    assert extract_code(f"<think>\n{fenced(RIGHT)}\nBut what if") == ""


def test_degenerate_replies_end():
    for piece in ("`", "```\n", "~", "a ", " ", "A b. ", "```py\nint a(b) {\n```\n", "\n"):
        assert len(extract_code(f"```\n{piece * 20_000}x", "python")) <= len(piece) * 20_000 + 5


FUNCTION = "def f(arr):\n    return T[len(arr)]"


@pytest.mark.parametrize(
    ("program", "demonstration"),
    [
        (FUNCTION, '\n\n# test the function\nprint(f("1"))  # True'),
        (FUNCTION, "\narr = [1]\nfor _ in arr:\n    result = f(arr)\nassert result"),
        (FUNCTION, "\n\ndef main():\n    f(input())\n\nif __name__ == '__main__':\n    main()"),
        (f"{FUNCTION}\nT = {{}}\nT[0] = 1", "\nprint(f([]), T)"),
        (f"T = {{}}\ndef fill(n):\n    T[n] = 1\n{FUNCTION}\nfill(3)", "\nx = f([])"),
        ("class A:\n    T = {}\nA.N = 3\nfor i in range(3):\n    A.T[i] = i", "\nprint(\n    A.N)\nA.main()"),
        ("class A:\n    def fill(): pass\nA.fill()", "\n# Example\nx = A()"),
        (f"{FUNCTION}\nf.memo = {{}}", "\nfor c in 'ab':\n    print(f(c))"),
        (f"{FUNCTION}\nimport os", ""),
        (f"{FUNCTION}\nlimit = 3", ""),
        ("x = 1\nprint(x)", ""),
    ],
)
def test_a_function_loses_its_example_calls_and_keeps_its_set_up(program, demonstration):
    assert without_demonstration(program + demonstration, "python", "assert limit == 3") == program


def test_a_main_goes_unless_it_was_asked_for():
    program = "class A {\n    static int f() { return 1; }"
    code = program + "\n\n    public static void main(String[] x) { f(); }\n}"
    assert without_demonstration(code, "java", "def f(): return 1") == program + "\n}"
    assert without_demonstration(code, "java", "int main() { f(); }") == code


@pytest.mark.parametrize(
    ("language", "program", "shown", "main", "kept_name", "other_name"),
    [
        (
            "cpp",
            "int g() { return 1; }\nint f() { return g(); }",
            "\nint pad() { return g(); }\nvoid show() { pad(); }",
            "\nint main() { f(); show(); }",
            "def f(): return 1",
            "def g(): return 1\ndef h(): return g()",
        ),
        (
            "python",
            "def g(): return 1\ndef f(): return g()",
            "\ndef pad(): return g()\ndef show(): print(pad(), f())",
            "\nif __name__ == '__main__':\n    show()",
            "class A {\n static int f() { return 1; } }",
            "int h() { return 1; }",
        ),
    ],
)
def test_what_only_a_main_uses_goes_with_it_unless_a_function_was_renamed(
    language, program, shown, main, kept_name, other_name
):
    assert without_demonstration(program + shown + main, language, kept_name) == program
    assert without_demonstration(program + shown + main, language, other_name) == program + shown


def test_a_print_before_a_function_goes_too():
    code = "print('loading')\ndef g(): return 1\nprint(g())\n\ndef f():\n    print(2)"
    assert without_demonstration(code, "python", "") == "def g(): return 1\n\ndef f():\n    print(2)"
