from pathlib import Path
from typing import Any, NamedTuple

import pytest

from sagkit.execution.differential.calls.context import Context
from sagkit.execution.differential.calls.cpp.headers import needs_of
from sagkit.execution.differential.calls.protocol import Call, Request
from sagkit.execution.differential.calls.runner import Job, Runner, Uncallable
from sagkit.execution.differential.calls.units import Callee, CallSettings
from sagkit.execution.differential.originals import given_names
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.execution.settings import Execution
from sagkit.languages.cpp_macros import without_macros
from sagkit.languages.outline import functions_of


class Example(NamedTuple):
    """A call of the last function of `code`, and some fields of its outcome. Earlier calls are of the one before."""

    code: str
    arguments: list[Any]
    expected: dict[str, Any]
    types: str = ""
    receiver: Any = None
    earlier: tuple[list[Any], ...] = ()
    context: Context = Context()


def shown(own):
    inside = ", ".join(map(shown, own.parts)) or " ".join(own.names)
    return f"{own.name or own.kind}({inside})" if inside else own.name or own.kind


def outcomes(needs, examples):
    """For each example, why it cannot be called, or its types, its number of branches and its outcome in three runs."""
    needs("bwrap", "cpp")

    def job(example):
        def drive(target):
            call = Call(example.arguments, example.receiver, [(1, arguments) for arguments in example.earlier])
            got = yield [Request(call, 1000, run) for run in (1, 1, 2)]
            return ", ".join(map(shown, target.signatures[0].parameters)), len(target.branches), got

        functions = functions_of(example.code, "cpp")[::-1][: 1 + bool(example.earlier)]
        return Job([Callee(example.code, own, len(given_names(own)), example.context) for own in functions], drive)

    with Runner(Toolchain("cpp", Execution()), CallSettings(1, 8)) as runner:
        return dict(zip(examples, runner.run(list(map(job, examples.values()))), strict=True))


def check(needs, examples):
    found, wanted = {}, {name: (example.types, example.expected) for name, example in examples.items()}
    for name, result in outcomes(needs, examples).items():
        found[name] = result
        if not isinstance(result, Uncallable):
            types, branches, (first, *others) = result
            assert branches, name
            assert others == [first, first], name
            found[name] = types * bool(examples[name].types), {key: getattr(first, key) for key in wanted[name][1]}
    assert found == wanted


POINT = {"object": {"x": 1, "y": 2}}
UNDEFINED = {"error": "it overflows or has undefined behaviour"}
VALUES = {
    "containers": Example(
        "map<string, int> f(set<int> s, unordered_map<char, bool> m, deque<long> d) {"
        ' return {{"n", s.size() + m.size() + d.size()}}; }',
        [[1, 2], [["a", True]], [5]],
        {"result": {"map": [["n", 4]]}, "after": [{"set": [1, 2]}, {"map": [["a", True]]}, [5]]},
        "set(int), map(char, bool), list(int)",
    ),
    "tuples": Example(
        "tuple<int, string> f(pair<int, string_view> p, optional<int> o, array<int, 2> a) {"
        " return {p.first + o.value_or(7) + a[1], string(p.second)}; }",
        [[1, "ab"], None, [3, 4]],
        {"result": [12, "ab"]},
        "tuple(int, string), optional(int), list(int)",
    ),
    "pointers": Example(
        "void f(const char* s, string* out, int* n, int* maybe, int* a) {"
        " out->append(s); *n += a[1]; if (maybe) *maybe = 1; }",
        ["x", "y", 1, None, [1, 2]],
        {"after": ["x", "yx", 3, None, [1, 2]]},
        "string, string, int, nullable(int), list(int)",
    ),
    "bytes": Example("string f(uint8_t b) { return string(1, b); }", [200], {"result": "È"}, "int"),
    "text": Example('string f() { return "é\\n"; }', [], {"result": "é\n"}),
    "wraps": Example("uint64_t f(uint64_t n) { return n + 2; }", [2**64 - 1], {"result": 1}),
    "infinity": Example("double f(double x) { return x * x; }", [1e200], {"result": float("inf")}),
    "enum": Example(
        "enum class Way { UP = 3, DOWN }; Way f(Way w) { return w == Way::UP ? Way::DOWN : w; }",
        [{"enum": "UP"}],
        {"result": {"enum": "DOWN", "type": "Way", "value": 4}},
        "Way(UP DOWN)",
    ),
    "aggregate": Example("typedef struct { int x, y; } P; P f(P p) { return p; }", [[1, 2]], {"result": POINT}),
    "linked": Example(
        "struct N { int v; N* next; }; N* f(N* n) { if (n) n->next = n; return n; }",
        [[1, None]],
        {"result": {"object": {"v": 1, "next": {"opaque": True}}}},
        "nullable(N(int, " + "optional(N(int, " * 15 + "link" + "))" * 16,
    ),
    "constructor": Example(
        "struct B { int x = 1; }; class P : B { int y; public: P(int y) : y(y) {} };", [2], {"result": POINT}
    ),
    "methods": Example(
        "class C final { int n, k; C(int a, int b, int c); public: typedef int Step; C() {} C(const C&) = delete;"
        " C(int n, int k) : n(n), k(k) {} int add(Step s); void skip() { n += 100; } };"
        " int C::add(Step s) { return n += k * s; }",
        [2],
        {"result": 107, "changes": {"n": 107}, "hits": [3]},
        receiver=[1, 3],
        earlier=([],),
    ),
    "static": Example(
        "class U { U() = delete; static int f(int); }; int U::f(int n) { return -n; }", [2], {"result": -2}
    ),
    "beside a static": Example(
        "struct U { int k = 1; static int f(char*); int f(int); }; int U::f(int n) { return n + k; }",
        [2],
        {"result": 3},
    ),
    "nested": Example(
        "namespace a::b { namespace { struct O { enum E { P, Q }; struct I { int f(E e) const { return e; } }; }; } }",
        [{"enum": "Q"}],
        {"result": 1},
    ),
    "template": Example(
        "template <class T, size_t N> T f(const vector<T>& v) { return v[0] * N; }", [[2]], {"result": 6}, "list(int)"
    ),
    "class template": Example(
        "template <class T> class Box { T v; public: Box(T v) : v(v) {} T plus(T); };"
        " template <class T> T Box<T>::plus(T n) { return v + n; }",
        [2],
        {"result": 3},
        receiver=[1],
    ),
    "overloads": Example("int f(long) { return 1; } int f(short) { return 2; }", [0], {"result": 2}),
    "macros": Example(
        "#define MY_API\n#define BEGIN_NS namespace n {\n#define END_NS }\n"
        "BEGIN_NS\nstruct MY_API S { int v; };\nMY_API static int f(S s) { return s.v; }\nEND_NS",
        [[4]],
        {"result": 4},
    ),
    "contest": Example(
        '#pragma GCC optimize("O3")\n#define int long long\n#define base 131\n#define from first\n#define field 1\n'
        "struct node { int node; }; int total; int f(node n) { int** p = new int*[1]; return total = n.node * base; }",
        [[2**40]],
        {"result": 131 * 2**40, "changes": {"total": 131 * 2**40}},
    ),
    "c linkage": Example(
        'extern "C" { struct P { int x, y; }; enum E { A }; P linked(E e) { return {1, 2}; } }',
        [{"enum": "A"}],
        {"result": POINT},
    ),
    "constants": Example(
        "struct S { static const int K = 4; unsigned b : 3; constexpr static int g(int n) { return n < K ? n : K; } };"
        " int f(S s) { int a[S::g(9)]; return (s.b < S::K) + sizeof a; }",
        [[1]],
        {"result": 17},
    ),
}
BEHAVIOURS = {
    "probes": Example(
        "int f(int n) { for (int i = 0; i < n; i++) if (i == 5) return 1; return 0; }",
        [2],
        {"steps": 4, "compared": [[0, 11, 1, 2], [1, 1, 1, 5]]},
    ),
    "state": Example(
        "int n = 2; vector<int> v(n); int memo[1000][1000]; thread_local int t;"
        " int f() { static int s; cout << hex << 10; return ++v[0] + ++memo[500][1] + ++s + ++t; }",
        [],
        {"result": 4, "changes": {"v": [1, 0], "t": 1}, "printed": "a"},
    ),
    "frees state": Example("vector<int> v{1}; int f() { v.push_back(1); return v.size(); }", [], {"result": 2}),
    "unsynchronised": Example(
        'void f() { ios::sync_with_stdio(false); cout << 1; printf("2"); }', [], {"printed": "12"}
    ),
    "throws": Example('int f(vector<int> v) { throw domain_error("no"); }', [[]], {"thrown": "std::domain_error: no"}),
    "throws its own": Example("struct Bad {}; void f() { throw Bad(); }", [], {"thrown": "Bad"}),
    "throws earlier": Example(
        "void g() { throw 1; } void f() {}", [], {"error": "a constructor or an earlier call throws"}, earlier=([],)
    ),
    "endless": Example("void f() { for (;;) try { while (true); } catch (...) {} }", [], {"overrun": True}),
    "overflows": Example("int f(int n) { return n + 1; }", [2**31 - 1], UNDEFINED),
    "no return": Example("int f(int n) { if (n) return 1; }", [0], UNDEFINED),
    "asserts": Example("void f() { assert(false); }", [], {"error": "an assertion fails, or it aborts"}),
    "far": Example("int f(int a[]) { return a[900]; }", [[1]], {"error": "it reads memory that is not its own"}),
    "farther": Example("int f(int a[]) { return a[99999]; }", [[1]], {"error": "it reads memory that is not its own"}),
    "far before": Example("int f(int a[]) { return a[-99999]; }", [[1]], {"error": "it crashes or runs out of stack"}),
    "huge": Example(
        "int f() { return vector<char>(1 << 30).size(); }", [], {"error": "it misuses memory, or asks for too much"}
    ),
    "closes output": Example("void f() { fclose(stdout); }", [], {"error": "it closes its standard output"}),
    "abstract": Example("struct A { virtual void f() = 0; A() {} };", [], {"error": "its class is abstract"}),
    "compares memory": Example('int f(string s) { return s.compare("z"); }', ["a"], {"result": -1}),
    "files": Example('ifstream in("a"); void f() { ofstream("b"); }', [], {"error": "it uses files or other programs"}),
    "exits": Example("void f() { exit(0); }", [], {"error": "it crashes or exits"}),
    "defined elsewhere": Example("int g(); int f(int n) { return n ? g() : 5; }", [0], {"result": 5}),
    "calls elsewhere": Example(
        "int g(); int f() { return g(); }", [], {"error": "it uses something that is defined in another file"}
    ),
}
UNSET = {
    "local": "int f(vector<int> v) { int r; return r; }",
    "helper's local": "int g() { int r; return r; } int f(vector<int> v) { return g(); }",
    "new": "int f(vector<int> v) { return *new int; }",
    "array": "int f(vector<int> v) { return (new int[100000])[99999]; }",
    "malloc": "int f(vector<int> v) { return *(int*) malloc(4); }",
    "field": "struct S { int n; S() {} }; S f(vector<int> v) { return S(); }",
    "clock": "long f(vector<int> v) { return time(nullptr); }",
    "rand": "int f(vector<int> v) { return rand(); }",
}


@pytest.mark.slow
def test_types(needs):
    check(needs, VALUES)


@pytest.mark.slow
def test_each_request_has_fresh_state_and_failures_are_told_apart(needs):
    check(needs, BEHAVIOURS)


def test_unset_memory_and_random_numbers_differ_between_runs(needs):
    found = outcomes(needs, {name: Example(code, [[1]], {}) for name, code in UNSET.items()})
    assert [name for name, (_, _, got) in found.items() if not got[0].result == got[1].result != got[2].result] == []


@pytest.mark.slow
def test_a_function_that_cannot_be_called_costs_only_itself(needs):
    needs("bwrap", "cpp")
    code = """template <class T> int bad(T value) { return value.size(); }
        int range(const char* begin, const char* end) { return end - begin; }
        void print(ostream& out) {}
        #ifdef NEVER
        int twin() { return 1; }
        #else
        int twin() { return 2; }
        #endif"""

    def drive(target):
        assert target.branches
        return (yield [Request(Call([]), 10)])[0].result

    jobs = [Job([Callee(code, own, len(own.parameters))], drive) for own in functions_of(code, "cpp")]
    with Runner(Toolchain("cpp", Execution()), CallSettings(1, 8)) as runner:
        bad, ranged, printing, dead, live = runner.run(jobs)
    assert bad.reason.startswith("cannot be called alone: request for member")
    assert ranged.reason.endswith("a pointer into another argument")
    assert printing.reason.endswith("std::basic_ostream<char>")
    assert (dead.reason, live) == ("cannot be called alone: it is under an #if that is false here", 2)


PROJECT = {
    "include/lib/meter.h": "#pragma once\n#include <time.h>\n#include <extra.h>\nnamespace lib {"
    " class API Meter final { public: enum Unit { M, KM }; explicit Meter(int start); int add(int n, Unit unit);"
    " private: int total_; }; }",
    "include/time.h": "#error The system's comes first.",
    "src/meter.cc": '#include "lib/meter.h"\n#include "scale.h"\n#include "nowhere.h"\n#include "../secret.txt"\n'
    "namespace lib { Meter::Meter(int start) : total_(start) {}\n"
    "int Meter::add(int n, Unit unit) { return total_ += unit == KM ? scale(n) : n; } }",
    "src/scale.h": "int scale(int);",
    "src/scale.cc": '#include "scale.h"\nint scale(int n) { return 1000 * n; }',
    "src/unused.cc": "int unused;",
    "other/extra.h": "#define API",
    "secret.txt": "",
}


@pytest.fixture
def project(tmp_path):
    for name, text in PROJECT.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return Context(tmp_path / "src/meter.cc", (tmp_path / "other",))


def test_only_code_that_is_needed_is_listed(project, tmp_path):
    found = {str(path.relative_to(tmp_path)) for path in sorted(needs_of(PROJECT["src/meter.cc"], project).texts)}
    assert found == PROJECT.keys() - {"src/meter.cc", "src/unused.cc", "secret.txt"}


@pytest.mark.slow
def test_headers_and_their_sources_are_found(needs, project):
    code, arguments = PROJECT["src/meter.cc"].replace('#include "../secret.txt"', ""), [2, {"enum": "KM"}]
    modules = tuple((name, PROJECT[name]) for name in ("src/scale.h", "src/scale.cc"))
    examples = {
        "source": Example(code, arguments, {"changes": {"total_": 2005}}, receiver=[5], context=project),
        "translation": Example(
            '#include "scale.h"\nint f() { return scale(1); }',
            [],
            {"result": 1000},
            context=Context(path=str(Path("src/f.cpp")), modules=modules),
        ),
    }
    check(needs, examples)


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("class LIB_EXPORT A { int f() const LOCKS(mu) { return 1; } };", ["A.f()"]),
        ("namespace a {\nBEGIN_IT\nMUST_USE int f(char* absl_nonnull p) {}\nEND_IT\n}", ["a.f(char*)"]),
        ("static ALWAYS std::string WINAPI f(int n MY_UNUSED) {}", ["f(int)"]),
        (
            "DWORD f(UINT N, const RECT& R) {}\nBOOL\ng(unsigned int MAX) {}",
            ["f(UINT, const RECT&)", "g(unsigned int)"],
        ),
        ("#if A\nint f(int n) {\n#else\nint f(long n) {\n#endif\nreturn n; }", ["f(int)"]),
        ("#if __has_include(<a/b.h>)\nint f(S s = {}) {}\n#endif\nextern template class A<4>;", ["f(S)"]),
        ('#ifdef __cplusplus\nextern "C" {\n#endif\nint f() {}\n#ifdef __cplusplus\n}\n#endif', ["f()"]),
        (
            "struct A { struct B { operator std::string() {} }; friend int f(A) {} };",
            ["A.B.operator std::string()", "A.f(A)"],
        ),
        ("template <class T> class A<T&> { PUSH(1)\nstatic int f() {}\nPOP()\n};", ["A<T&>.f()"]),
        ("template <class T> template <class U> void A<T>::f(U u) {}", ["A<T>.f(U)"]),
    ],
)
def test_the_outline_reads_real_headings(code, names):
    found = functions_of(code, "cpp")
    assert [f"{own.full_name}({', '.join(given.type for given in own.parameters)})" for own in found] == names
    assert all(own.parses and code[slice(*own.span)] == own.text for own in found)


def test_a_body_that_does_not_parse_costs_only_itself():
    code = "namespace a {\nint f() { if (a) EACH(case, ) { TRY(int x{) } } else < }\nint g() { return 1; }\n}"
    assert [(own.full_name, own.parses) for own in functions_of(code, "cpp")] == [("a.f", False), ("a.g", True)]


def test_constants_are_not_taken_for_attributes():
    code = "const int MAX_API = 3; enum E { A_INLINE,\nB_EXPORT\n}; int a[MAX] = {ONE}; using P = TYPE;"
    code += " int f() { if (a) RUN(); }"
    assert without_macros(code) == code
