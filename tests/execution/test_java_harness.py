"""The Java harness, driven through the protocol with chosen inputs."""

import math
import subprocess
from pathlib import Path

import pytest
from harness_driver import Called, call_all

from sagkit.core.errors import SagkitError
from sagkit.execution.differential.calls.context import Context
from sagkit.execution.differential.calls.java import class_path
from sagkit.execution.differential.calls.java.overflow import with_checked_calls, with_exact_arithmetic
from sagkit.execution.differential.calls.probes import Relation
from sagkit.execution.differential.calls.protocol import Call, Request
from sagkit.execution.differential.calls.runner import Uncallable
from sagkit.execution.differential.calls.value_types import Kind
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.execution.settings import Execution
from sagkit.languages.outline import functions_of

TYPES = """
public final class Types {
    private Types(Thread unused) { throw new AssertionError(); }
    enum Colour { RED, GREEN; Colour next() { return values()[(ordinal() + 1) % 2]; } }
    record Point(int x, int y) { int sum() { return x + y; } }
    static class Node { int value; Node next; Node(int value) { this.value = value; } }
    static class Ratio {
        final int top, bottom;
        private Ratio(int top, int bottom, boolean unchecked) { this.top = top; this.bottom = bottom; }
        static Ratio of(int top, int bottom) { return new Ratio(top, Math.max(bottom, 1), true); }
        int floor() { return top / bottom; }
    }
    static Object[] echo(byte a, Long b, float c, char d, BigInteger e, BigDecimal f, Optional<String> g, int... h) {
        return new Object[] {a, b, c, d, e, f, g, h, Double.NaN};
    }
    static Map<String, Set<Integer>> keep(Map<String, Set<Integer>> map, Deque<int[]> queue, Appendable out)
            throws Exception {
        out.append('!');
        queue.pop();
        return map;
    }
    static <T extends Comparable<? super T>> T pick(T[] items) { return Collections.max(Arrays.asList(items)); }
    static <T extends CharSequence> T pick(T text) { return text; }
    static <T extends List<T>> int pick(T nested) { return 0; }
    static Node loop(Node node) { node.next = node; return node; }
    static IntStream lazy(int n) { return IntStream.range(0, n); }
    static void start(Thread thread) {}
}
"""
STATE = """
class Counter {
    static int calls;
    static final List<String> LOG = new ArrayList<>();
    static final int[] MEMO = new int[5000];
    static final java.io.PrintStream OUT = System.out;
    static final Random RANDOM = new Random();
    private int total;
    Counter() { this(0); }
    public Counter(int start) { total = start; }
    public Counter(String charset, int start) { calls = 99; java.nio.charset.Charset.forName(charset + " "); }
    public Counter(Counter other) { total = other.total; }
    int add(int amount) {
        if (amount > 5000) return -1;
        calls++;
        MEMO[7]++;
        LOG.add("add");
        OUT.println(total += amount);
        return MEMO[7];
    }
    static long draw() { return RANDOM.nextLong(); }
}
"""
ENDINGS = """
class Endings {
    static int divide(int a, int b) { assert a >= 0; return a / b; }
    static int spin(int n) { try { while (n > 0) n |= 1; } catch (Throwable any) {} finally { return 1; } }
    static int deep(int n) { return deep(n + 1) + 1; }
    static int big(int n) { return new long[n].length; }
    static int quit(int n) { if (n > 0) System.exit(0); return n; }
    static int nap(int n) throws Exception { Thread.sleep(n); return n; }
    static int fib(int n) { return n < 2 ? n : fib(n - 1) > fib(n - 2) ? fib(n - 1) + fib(n - 2) : 1; }
}
"""
WRAPS = """
class Wraps {
    static final int BASE = 2;
    static <T> T any(Object value) { return (T) value; }
    static long wrap(int kind, int x) {
        final int three = BASE + 1;
        byte small = three * 2;
        Character letter = 'a';
        String text = "";
        text += any(1);
        switch (kind) {
            case BASE - 2: return x * x;
            case 1: return (short) x;
            case 2: return 1 << x;
            case three: x++; return x;
            case 4: return -x;
            case 5: small += x; return small;
            default: return (int) letter + (text + any(2) + (x > 0 ? 'b' : BASE + 97)).length();
        }
    }
}
"""


@pytest.fixture(scope="module")
def java() -> Toolchain:
    return Toolchain("java", Execution())


@pytest.fixture(scope="module")
def called(java: Toolchain) -> dict[str, Called]:
    """All the files above and a broken one are built as one batch."""
    counter, point = {"new": "Counter", "arguments": [10]}, {"new": "Point", "arguments": [1, 2]}
    wraps = [(0, 3), (0, 65536), (1, 9), (1, 70000), (2, 30), (2, 33), (3, 2**31 - 1), (4, -(2**31)), (5, 127), (6, 0)]
    return call_all(
        java,
        {
            TYPES: {
                "echo": [[-128, 2**63 - 1, 0.5, "é", 2**90, 1.25, None, [1, 2]]],
                "keep": [[{"map": [["a", {"set": [1]}]]}, [[1], [2]], "hi"]],
                "pick": [[[1, 3, 2]]],
                "pick 1": [["text"], [None]],
                "pick 2": [],
                "loop": [[{"new": "Node", "arguments": [4]}]],
                "lazy": [[3]],
                "start": [],
                "next": [Call([], {"enum": "GREEN"})],
                "sum": [Call([], point)],
                "floor": [Call([], {"new": "Ratio.of", "arguments": [7, 0]})],
            },
            STATE: {
                "add": [Call([1], counter), Call([1], counter, [(0, [2])]), Call([1], counter), Call([5001], counter)],
                "Counter 1": [[3]],
                "draw": [Request(Call([]), 100, run) for run in (1, 1, 2)],
            },
            ENDINGS: {
                "divide": [[1, 0], [-1, 1]],
                "spin": [[1], [0]],
                "deep": [Request(Call([0]), 10**8)],
                "big": [[10**8], [5]],
                "quit": [[1], [0]],
                "nap": [[100_000], [0]],
                "fib": [[4]],
            },
            WRAPS: {"wrap": wraps},
            "class Broken { int wrong() { return missing; } }": {"wrong": []},
        },
    )


def test_values_of_each_type_go_in_and_come_out(called):
    *values, nan = called["echo"].outcomes[0].result
    assert values == [-128, 2**63 - 1, 0.5, "é", 2**90, 1.25, None, [1, 2]]
    assert math.isnan(nan)
    byte, boxed, _, char, *_, optional, varargs = called["echo"].signature.parameters
    assert (byte.low, byte.high, char.high) == (-128, 127, 0xD7FF)
    assert (boxed.kind, optional.kind, varargs.kind) == (Kind.NULLABLE, Kind.OPTIONAL, Kind.LIST)
    [kept] = called["keep"].outcomes
    assert kept.after == [kept.result, [[2]], "hi!"]
    assert kept.result == {"map": [["a", {"set": [1]}]]}
    assert called["loop"].results == [{"object": {"value": 4, "next": {"opaque": True}}}]
    assert called["lazy"].results == [[0, 1, 2]]
    assert called["start"] == Uncallable("takes a type that inputs cannot be made for: Thread")


def test_overloads_that_differ_only_in_their_bounds_are_told_apart(called):
    assert (called["pick"].results, called["pick 1"].results) == ([3], ["text", None])
    assert called["pick 2"].signature.parameters[0].present.kind is Kind.LIST


def test_receivers_are_enums_records_and_results_of_factories(called):
    assert called["next"].results == [{"enum": "RED", "type": "Colour", "value": 0}]
    assert (called["sum"].results, called["sum"].signature.receiver.names) == ([3], ("x", "y"))
    assert (called["floor"].results, called["floor"].signature.receiver.name) == ([7], "Ratio.of")
    assert called["Counter 1"].results == [{"object": {"total": 3}}]


def test_state_is_shared_within_a_request_and_fresh_for_the_next(called):
    first, second, third, refused = called["add"].outcomes
    assert first == third
    assert called["add"].signature.receiver.names == ("start",)  # The longer constructor refuses every input.
    assert (first.result, first.printed, first.changes) == (1, "11\n", {"calls": 1, "LOG": ["add"], "total": 11})
    assert (second.result, second.printed, second.changes["LOG"]) == (2, "13\n", ["add", "add"])
    assert (refused.changes, refused.compared) == ({}, [[0, Relation.ABOVE | Relation.ONE_ABOVE, 5001, 5000]])
    assert [called["add"].branches[at].text for at in refused.hits] == ["if (amount > 5000) return -1;", "return -1;"]
    once, again, other_run = called["draw"].results
    assert once == again != other_run


def test_exceptions_are_outcomes_and_other_failures_cost_one_request(called):
    thrown, asserted = called["divide"].outcomes
    assert (thrown.thrown, thrown.line, thrown.steps) == ("ArithmeticException: / by zero", 3, 1)
    assert asserted.error == "AssertionError"
    assert called["deep"].outcomes[0].error == "StackOverflowError"
    assert called["big"].outcomes[0].error.startswith("OutOfMemoryError")
    assert called["quit"].outcomes[0].error == "it crashes or exits"
    assert [called[name].outcomes[0].overrun for name in ("spin", "nap")] == [True, True]
    assert [called[name].results[1] for name in ("spin", "big", "quit", "nap")] == [1, 5, 0, 0]
    assert called["wrong"] == Uncallable("does not compile: cannot find symbol missing", compiles=False)


def test_recursion_does_not_mix_the_operands_of_a_comparison(called):
    _, relations, left, right = called["fib"].outcomes[0].compared[1]
    assert (relations, left, right) == (Relation.EQUAL | Relation.ABOVE | Relation.ONE_ABOVE, 1, 0)


def test_overflow_is_noted_and_gives_the_wrapped_result(called):
    assert [(outcome.result, outcome.overflowed) for outcome in called["wrap"].outcomes] == [
        *((9, False), (0, True), (9, False), (4464, True), (2**30, False), (2, True)),
        *((-(2**31), True), (-(2**31), True), (-123, True), (100, False)),
    ]


def test_checked_calls_move_no_line():
    code = "\n\nclass A { int f(int a) { a *= // why\n 2; return (int)\n(a\n+ 1L); } }"
    assert with_checked_calls(code, "E").count("\n") == code.count("\n")


def test_overflow_still_ends_a_whole_program(java):
    code = "class Main { public static void main(String[] a) { int n = 65536 + a.length; System.out.print(n * n); } }"
    with java.build(with_exact_arithmetic(code)) as program:
        assert "integer overflow" in program.run("").stderr


def test_the_methods_of_an_enum_are_in_the_outline():
    assert [part.full_name for part in functions_of("enum E { A, B; int f() { return 1; } }", "java")] == ["E.f"]


def _write(root: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_only_the_sources_that_a_file_mentions_are_needed(tmp_path, monkeypatch):
    code = 'package a; import b.*; class Top { Near n; Far f; c.Named q; String s = "Unused"; } // Unused'
    others = {"a/Near": "Behind b;", "a/Behind": "Top t;", "a/Unused": "", "b/Far": "", "c/Named": ""}
    texts = {f"{name}.java": f"package {name[0]}; class {name[2:]} {{ {body} }}" for name, body in others.items()}
    _write(tmp_path, {"a/Top.java": code, **texts})
    context = Context(tmp_path / "a/Top.java")
    assert class_path.needed_sources(code, context).keys() == texts.keys() - {"a/Unused.java"}
    monkeypatch.setattr(class_path, "MAX_FILES", 3)
    with pytest.raises(SagkitError, match="at most 3 other files"):
        class_path.needed_sources(code, context)


@pytest.mark.slow
def test_a_file_runs_among_its_siblings_and_jars_with_their_state_fresh(java, tmp_path):
    code = "package app; import lib.Ids; public class Top { static int f(int x) { return Near.g(x) + Ids.next(); } }"
    files = {
        "old/app/Top.java": "package app; public class Top { static int f(int x) { return -1; } }",
        "old/lib/Ids.java": "package lib; public class Ids { static int n; public static int next() { return ++n; } }",
        "src/app/Top.java": code,
        "src/app/Near.java": "package app; class Near { static int g(int x) { return 10 * x; } }",
        "src/app/Broken.java": "package app; class Broken { not Java }",
    }
    _write(tmp_path, files)
    subprocess.run("javac -d out old/*/*.java && jar cf old.jar -C out .", shell=True, cwd=tmp_path, check=True)
    for compiled in ("old.jar", "out"):
        context = Context(tmp_path / "src/app/Top.java", (tmp_path / compiled,))
        assert call_all(java, {code: {"f": [[1], [2], [3]]}}, context)["f"].results == [11, 21, 31]


@pytest.mark.slow
def test_a_file_that_refuses_the_checked_calls_keeps_its_probes(java):
    code = "class A { static String f(CharSequence a, String b) { return a == null ? b : a + b; } }"
    called = call_all(java, {code: {"f": [["a", "b"]]}})["f"]
    assert (called.results, called.outcomes[0].hits) == (["ab"], [0, 2])


@pytest.mark.slow
def test_a_translation_finds_its_modules(java):
    code = "class Top { static int f(int x) { return Near.g(x); } }"
    context = Context(path="Top.java", modules=(("Near.java", "class Near { static int g(int x) { return -x; } }"),))
    assert call_all(java, {code: {"f": [[1]]}}, context)["f"].results == [-1]
