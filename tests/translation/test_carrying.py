"""What the function-by-function path writes with no model: declarations, classes and overloads."""

import time

import pytest

from sagkit.languages.form import SourceForm
from sagkit.translation.dependencies import in_stages
from sagkit.translation.discovery import SourceFile
from sagkit.translation.results import Answer
from sagkit.translation.review import reviewed
from sagkit.translation.run_translator import FileAnswers
from sagkit.translation.source_file import FileWork


def review_of(text, source, codes=(), target="python"):
    file = FileAnswers(FileWork(SourceFile("a", "a", text), source, target), SourceForm())
    for part, code in zip(file.prompts, codes, strict=True):
        file.answers[part] = Answer(translation=code, confidence=1, doubtful_spans=[], candidates=1)
    return reviewed([(file.work, file.draft(()))], None, is_final=True)[0]


def loaded(review):
    module = {}
    exec(review.text.encode(), module)
    return module


@pytest.mark.parametrize(
    ("language", "text", "value"),
    [
        ("cpp", "const int X = 1e9 + 7;", 1_000_000_007),
        ("cpp", "const int A = -7, X = A / 2;", -3),
        ("cpp", "constexpr double X = 1 / 2;", 0.0),
        ("cpp", "#define X (1LL << 40) // bits\n", 2**40),
        ("cpp", "static long X = 010 + 0x1F + 1'000;", 1039),
        ("cpp", 'const char* X = "a\\n\'";', "a\n'"),
        ("cpp", "const int N = 12;\nint X[N];", [0] * 12),
        ("cpp", "const double X[] = {1, 2.5f};", [1.0, 2.5]),
        ("cpp", "std::vector<std::vector<int>> X = {{1}, {2, 3}};", [[1], [2, 3]]),
        ("cpp", "namespace a { std::map<int, int> X; }", {}),
        ("cpp", "std::string X;", ""),
        ("cpp", "enum { A = 4, B };\nconst int X = B;", 5),
        ("cpp", "#ifndef H\n#define H\n#pragma once\ntypedef long ll;\nint f(int);\nextern int y;\nint X;\n#endif", 0),
        ("java", "class A { static final long X = 1_000L * Integer.MAX_VALUE; }", 1000 * (2**31 - 1)),
        ("java", "class A { static int[] X = new int[] {1, 2}; }", [1, 2]),
        ("java", "class A { static List<String> X = new ArrayList<>(); }", []),
        ("java", "class A { static String X; }", None),
        ("java", "class A { enum E { B, C; } static int X = 1; }", 1),
        ("csharp", "class A { const char X = 'x'; }", "x"),
        ("csharp", "class A { static readonly int X = 010; }", 10),
    ],
)
def test_a_simple_value_is_carried_as_its_language_computes_it(language, text, value):
    review = review_of(text, language)
    assert (repr(loaded(review)["X"]), review.lacking) == (repr(value), [])


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("cpp", "const int X = 1 << 31;"),
        ("cpp", "const unsigned X = -1;"),
        ("cpp", "const long X = 1u - 2;"),
        ("cpp", "#define X 'a' + 'b'\n"),
        ("cpp", "#define X 1 + 2\n"),
        ("cpp", "int X[5] = {1, 2};"),
        ("cpp", "std::vector<int> X(10);"),
        ("cpp", "const int N = 3;\nstd::vector<int> X(N);"),
        ("cpp", "const int X = f(2);"),
        ("cpp", 'const char* X = "\\x41b";'),
        ("cpp", "#define X(a) a + 1\n"),
        ("cpp", "union X { int a; float b; };"),
        ("cpp", "#if A\nconst int X = 1;\n#else\nconst int X = 2;\n#endif"),
        ("java", "class A { static final long X = 1L + 100_000 * 100_000; }"),
        ("java", "class A { static final long X = 0xFFFFFFFF; }"),
        ("java", "class A { static final byte X = (byte) 200; }"),
        ("java", "enum X { A(1), B(2) }"),
    ],
)
def test_any_other_is_listed(language, text):
    review = review_of(text, language)
    assert "X" not in loaded(review) and "# sagkit: not translated" in review.text
    assert review.lacking and all(entry.reason.endswith(" X") for _, entry in review.lacking)


def test_code_outside_any_function_is_listed():
    review = review_of("class A { static int x; static { x = 2; } }", "java")
    assert [entry.text for _, entry in review.lacking] == ["static { x = 2; }"]


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("cpp", "struct A { int x; };\nstruct B : public A { int y; };"),
        ("java", "class A<T extends C> { int x; }\nclass B extends A<C> { int y; }"),
        ("python", "class A(object):\n    x: int = 1\nclass B(A):\n    y: int = 2"),
    ],
)
def test_a_base_class_is_listed(language, text):
    assert [entry.reason for _, entry in review_of(text, language).lacking] == ["the base of B is not carried over"]


SHAPES = """\
enum Side { LEFT, RIGHT = 5 };
enum class Kind { FLAT };
struct Box {
    // How many.
    int count = 2;
    std::vector<int> items;
    static const int MOST = 9;
    // Grows.
    int grow(int by) { return count + by; }
    int grow(int a, int b);
};
int Box::grow(int a, int b) { return grow(a) + b + MOST; }
namespace a { int f(int n) { return 1; } }
namespace b { int f(int n) { return 2; } int g(int n) { return f(n); } }
"""


def test_enums_classes_and_overloads_become_a_module():
    codes = [
        "def grow(self, by):\n    return self.count + by",
        "def grow(self, a, b):\n    return self.grow(a) + b + MOST",
        *(f"def {name}(n):\n    return {value}" for name, value in [("f", 1), ("f", 2), ("g", "f(n)")]),
    ]
    module = loaded(review := review_of(SHAPES, "cpp", codes))
    assert (module["RIGHT"], module["Side"].RIGHT, module["Kind"].FLAT, "FLAT" in module) == (5, 5, 0, False)
    box = module["Box"]
    assert (box().grow(1), box(3).grow(1, 1), box().items is box().items) == (3, 14, False)
    assert (module["f"](0), module["g"](0), len(review.functions), review.lacking) == (1, 2, 5, [])
    assert review.text.count("# Grows.") == 1 and "    # Grows.\n    def grow_1" in review.text


@pytest.mark.parametrize(
    ("target", "lines"),
    [
        ("java", ["static final long BIG = 5L;", "enum Side { LEFT, RIGHT }"]),
        ("csharp", ["public const long BIG = 5L;", "public enum Side { LEFT, RIGHT }"]),
    ],
)
def test_other_targets_get_constants_and_enums(target, lines):
    review = review_of("const long long BIG = 5;\nenum Side { LEFT, RIGHT };", "cpp", target=target)
    assert all(line in review.text for line in lines) and not (review.lacking or review.removed)


@pytest.mark.parametrize("body", ["f(n - 1)", "f{before}(n)"])
def test_500_functions_that_call_each_other(body):
    names = ["f" if "{" not in body else f"f{number}" for number in range(500)]
    text = "\n".join(
        f"int {name}(T{n} n) {{ return {body.format(before=max(n - 1, 0))}; }}" for n, name in enumerate(names)
    )
    began, file = time.process_time(), FileAnswers(FileWork(SourceFile("a", "a", text), "cpp", "python"), SourceForm())
    assert max(file.depths.values()) == len(set(names))
    assert len(review_of(text, "cpp", [f"def {name}(n):\n    return n" for name in names]).functions) == 500
    assert time.process_time() - began < 20


def test_files_that_need_each_other_still_get_an_order():
    assert (
        in_stages(needed := {"a": ["b"], "b": ["a"], "c": ["a", "b"]})[2] == ["c"]
        and len(needed["a"] + needed["b"]) == 1
    )
