import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sagkit
from sagkit.execution.differential.programs.comparison import reads_input
from sagkit.execution.differential.programs.stdin_format import infer_format
from sagkit.execution.differential.programs.stdin_mutation import ORDINARY_INPUTS, Constants, mutations

CONSTANTS = Constants(numbers=[0, 3, 12], limits=[0, 12], words=["x", "No"])


def test_programs_are_compared_on_their_samples(needs, cli, tmp_path):
    needs("bwrap", "javac")
    source = "class Main { public static void main(String[] a) { int n = new java.util.Scanner(System.in).nextInt();"
    source += " System.out.println(n * n); } }"
    tests = [{"input": given, "output": "unread"} for given in ("2", "3", "100000")]
    rows = [
        {"id": sign, "source": source, "prediction": f"print(int(input()) {sign} 2)", "tests": tests}
        for sign in ("**", "*")
    ]
    rows.append({"id": "none", "source": source, "prediction": "print(4)"})
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    ended = cli("verify", "rows.jsonl", "--pair", "Java:py", "--json", "--fail-on", "differs")
    right, wrong, lacking = json.loads(ended.stdout)["rows"]
    assert (right["verdict"], wrong["input"], lacking["verdict"]) == ("agrees", "3", "unverified")
    assert 2 < right["inputs"] < 2 + ORDINARY_INPUTS  # The source overflows on some.
    assert ended.returncode == 3


def verified(needs, pair, rows, samples):
    needs("bwrap", *pair.split(":"))
    listed = [
        {"id": name, "source": ours, "prediction": theirs, "samples": samples} for name, (ours, theirs) in rows.items()
    ]
    return {row["id"]: row for row in sagkit.verify(listed, pair, execute=sagkit.Execution(timeout=1))["rows"]}


def test_mutations_find_what_the_samples_miss(needs):
    source = "n = int(input())\nv = list(map(int, input().split()))\nassert len(v) == n\nprint(sum(v))\n"
    rows = {
        "same": (source, source.replace("sum(v)", "sum(reversed(v))")),
        "repeats": (source, source.replace("sum(v)", "sum(v) - (v[0] == v[1])")),
        "constant": (source + "if 417 in v: print('!')", source),
        "beyond": (source + "if max(v) > 5000: print('!')", source),
        "endless": (source, source + "while 417 in v: pass"),
        "endless source": (source + "while 417 in v: pass", source),
        "varies": (source + "import os\nif 417 in v: print(os.urandom(8))", source),
    }
    found = verified(needs, "python:python", rows, ["2\n1 900\n", "5\n8 3 8 20 7\n"])
    assert {name: (row["verdict"], row.get("at_edges", False)) for name, row in found.items()} == {
        **dict.fromkeys(["same", "endless source", "varies"], ("agrees", False)),
        **dict.fromkeys(["repeats", "constant", "endless"], ("differs", False)),
        "beyond": ("differs", True),
    }
    assert (found["endless"]["failure"], found["repeats"]["input"][:2]) == ("timeout", "2\n")
    assert "5001" in found["beyond"]["input"]


def test_undefined_behaviour_is_discarded(needs):
    source = '#include <cstdio>\nint main() { int n, r, a[9] = {}; scanf("%d", &n); if (n != 5) r = n;'
    source += ' printf("%d", r + a[n == 7 ? 9 : 0]); }'
    rows = {"row": (source, "n = int(input())\nprint(-1 if n in (5, 7) else n)")}
    found = verified(needs, "cpp:python", rows, ["4", "8"])["row"]
    assert (found["verdict"], found["inputs"]) == ("agrees", 3)


def numbers(text):
    return [list(map(int, line.split())) for line in text.splitlines()]


def is_permutation(text):
    [n], items = numbers(text)
    return sorted(items) == list(range(1, n + 1))


def is_sorted_with_queries(text):
    (n, q), items, *queries = numbers(text)
    return (
        len(items) == n and items == sorted(items) and len(queries) == q and all(1 <= a <= b <= n for a, b in queries)
    )


def is_tree(text):
    [n], *edges = numbers(text)
    reached = {1}
    for _ in edges:
        reached |= {node for edge in edges if reached & set(edge) for node in edge}
    return len(edges) == n - 1 and reached == set(range(1, n + 1))


def is_grid(text):
    height, width, *rows = text.split()
    has_shape = list(map(len, rows)) == [int(width)] * int(height)
    return has_shape and set("".join(rows)) <= set("S.#") and text.count("S") == 1


def is_bits(text):
    n, bits = text.split()
    return len(bits) == int(n) and set(bits) <= set("01")


def has_lengths(text):
    n, m, first, second = text.split()
    return (len(first), len(second)) == (int(n), int(m))


@pytest.mark.parametrize(
    ("is_valid", "samples"),
    [
        (is_permutation, ["3\n3 1 2", "6\n2 6 1 5 3 4"]),
        (is_sorted_with_queries, ["3 2\n1 5 5\n1 2\n3 3", "6 3\n2 4 9 30 31 90\n1 6\n2 4\n1 1"]),
        (is_tree, ["3\n1 2\n3 1", "6\n1 2\n2 3\n4 2\n5 6\n1 5"]),
        (is_grid, ["2 3\nS.#\n...", "3 5\n##...\n.#.S.\n....#"]),
        (has_lengths, ["3 7\nabc\nabcdefg", "3 4\nxyz\ncabc"]),
        (is_bits, ["3\n101", "8\n11010010"]),
    ],
)
def test_mutations_keep_the_structure(is_valid, samples):
    made = mutations(samples, CONSTANTS, 0)
    assert len(made.ordinary) >= ORDINARY_INPUTS / 2
    assert [text for text in (*made.ordinary, *made.at_edges) if not is_valid(text)] == []
    assert made == mutations(samples, CONSTANTS, 0) != mutations(samples, CONSTANTS, 1)


def test_only_edges_leave_the_range():
    made = mutations(["5", "9"], CONSTANTS, 0)
    assert made == (["6\n", "7\n", "8\n"], ["1\n", "11\n", "12\n", "13\n"])


WORDS = st.sampled_from(["0", "1", "2", "3", "-1", "007", "1.5", "ab", "é", "999999", "9" * 30])


@settings(deadline=None, max_examples=30)
@given(st.lists(st.lists(st.lists(WORDS, max_size=3).map(" ".join), max_size=4).map("\n".join), max_size=3))
def test_any_samples_are_written_back_and_can_be_mutated(samples):
    if found := infer_format(samples):
        assert [found.text(fields).rstrip() for fields in found.samples] == list(map(str.rstrip, samples))
    mutations(samples, CONSTANTS, 0)


@pytest.mark.parametrize(
    ("language", "code", "reads"),
    [
        ("java", "static int len(String s){ // never reads stdin\n return s.length();}", False),
        ("java", 'int input(int stdin) { return input(stdin) + "System.in".length(); }', False),
        ("java", "int f() { return new Scanner(System.in).nextInt(); }", True),
        ("csharp", 'string F(string input) => "Console.ReadLine()" + input; /* Console.In */', False),
        ("csharp", "int F() => int.Parse(Console.ReadLine());", True),
        ("csharp", "using static System.Console;\nclass A { string F() => ReadLine(); }", True),
        ("cpp", "int add(int a, int cin) { return f(a, cin) + (cin >> 1); }", False),
        ("cpp", 'int f(Lexer l) { puts("cin >> n"); return l.getchar(); } // scanf("%d")', False),
        ("cpp", "int main() { int n; std::cin >> n; }", True),
        ("cpp", "int main() { string s; getline(cin, s); }", True),
        ("cpp", '#define READ(x) scanf("%d", &x)\nint main() { int n; READ(n); }', True),
        ("python", "def f(input, stdin):\n    'input()'\n    return input(stdin)  # sys.stdin", False),
        ("python", "class A:\n    def input(self): return self.input()", False),
        ("python", "def main():\n    print(input())", True),
        ("python", "import sys\ndef input(): return sys.stdin.readline()", True),
        ("python", "print(*open(0))", True),
    ],
)
def test_only_code_reads_input(language, code, reads):
    assert reads_input(code, language) == reads
