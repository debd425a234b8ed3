"""The C# harness, driven through the protocol with chosen inputs."""

import pytest
from harness_driver import Called, call_all

from sagkit.execution.differential.calls.probes import Relation
from sagkit.execution.differential.calls.protocol import Call, Request
from sagkit.execution.differential.calls.runner import Uncallable
from sagkit.execution.differential.calls.value_types import Kind
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.execution.settings import Execution

TYPES = """
namespace Shapes {
    enum Colour { Red = 1, Green = 4 }
    struct Point {
        public int X { get; }
        public Point(int x) { X = x; }
        public static Point operator +(Point a, Point b) => new Point(a.X + b.X);
    }
    class Node { public int value; public Node next; public Node(int value) { this.value = value; } }
    class Box<T> { T item; public Box(T item) { this.item = item; } public T Get() => item; }
    static class Types {
        static object Echo(byte a, ulong b, float c, char d, int? e, Colour f, (int, string) g, params int[] h) =>
            new object[] {a, b, c, d, e, f, g, h, double.NegativeInfinity};
        static IDictionary<string, ISet<int>> Keep(IDictionary<string, ISet<int>> map, Stack<int> stack, ref int n) {
            n = stack.Pop();
            return map;
        }
        static int[,] Grid(int[,] grid) { grid[1, 0]++; return grid; }
        static T Pick<T>(T[] items) where T : IComparable<T> => items.Max();
        static T Pick<T>(T text) where T : class => text;
        static Node Loop(Node node) { node.next = node; return node; }
        static IEnumerable<int> Lazy(int n) { for (int at = 0; at < n; at++) yield return at; }
        static void Start(Action action) => action();
    }
}
"""
STATE = """
class Counter {
    static int calls = Later.Start;
    static readonly Dictionary<string, int> Log = new Dictionary<string, int>();
    static readonly int[] Memo = new int[5000];
    static readonly System.IO.TextWriter Out = Console.Out;
    int total;
    public Counter(int start) { total = start; }
    public Counter(Counter other) { total = other.total; }
    public int Add(int amount) {
        if (amount > 5000) return -1;
        Log["add"] = calls++;
        Out.WriteLine(total += amount);
        return ++Memo[7];
    }
}
class Later { public static int Start = 100; }
class Dice { static readonly Random random = new Random(); static int Draw() => random.Next(); }
"""
ENDINGS = """
class Endings {
    static int Divide(int a, int b) { System.Diagnostics.Debug.Assert(a >= 0); return a / b; }
    static int Spin(int n) { try { while (n > 0) n |= 1; } catch {} return 1; }
    static int Endless(int n) => Endless(n + 1) + 1;
    static int Big(int n) { return new long[n].Length; }
    static int Nap(int n) { System.Threading.Thread.Sleep(n); return n; }
    static int Square(int n) { return n * n; }
    static bool Mixed(ulong big, char c, string s, float x) { return big > 1 && c == 'a' && s != s + c && x < 0.5; }
    static int Refuse() => throw new NotSupportedException("no");
}
"""


@pytest.fixture(scope="module")
def called() -> dict[str, Called]:
    """All the files above and a broken one are built as one batch."""
    counter, point = {"new": "Counter", "arguments": [10]}, {"new": "Point", "arguments": [1]}
    return call_all(
        Toolchain("csharp", Execution()),
        {
            TYPES: {
                "Echo": [[255, 2**64 - 1, 0.5, "é", None, {"enum": "GREEN"}, {"tuple": [1, "a"]}, [1, 2]]],
                "Keep": [[{"map": [["a", {"set": [1]}]]}, [1, 2, 3], 0]],
                "Grid": [[[[1, 2], [3, 4]]]],
                "Pick": [[[1, 3, 2]]],
                "Pick 1": [["text"], [None]],
                "Loop": [[{"new": "Node", "arguments": [4]}]],
                "Lazy": [[3]],
                "Start": [],
                "Get": [Call([], {"new": "Box", "arguments": [5]})],
                "operator+": [[point, point]],
            },
            STATE: {
                "Add": [Call([1], counter), Call([1], counter, [(0, [2])]), Call([1], counter), Call([5001], counter)],
                "Counter": [[3]],
                "Draw": [Request(Call([]), 100, run) for run in (1, 2, 1)],
            },
            ENDINGS: {
                "Divide": [[1, 0], [-1, 1]],
                "Spin": [[1], [0]],
                "Endless": [[0], Request(Call([0]), 10**8)],
                "Big": [[10**8], [5]],
                "Nap": [[100_000], [0]],
                "Square": [[65537]],
                "Mixed": [[2, "a", "", 0.25]],
                "Refuse": [[]],
            },
            "class Broken { int Wrong() { return missing; } }": {"Wrong": []},
        },
    )


def test_values_of_each_type_go_in_and_come_out(called):
    green = {"enum": "Green", "type": "Colour", "value": 4}
    assert called["Echo"].results == [[255, 2**64 - 1, 0.5, "é", None, green, [1, "a"], [1, 2], float("-inf")]]
    byte, _, _, char, optional, *_ = called["Echo"].signature.parameters
    assert (byte.low, byte.high, char.high, optional.kind) == (0, 255, 0xD7FF, Kind.OPTIONAL)
    assert called["Keep"].outcomes[0].after == [{"map": [["a", {"set": [1]}]]}, [1, 2], 3]
    assert called["Grid"].results == [[[1, 2], [4, 4]]]
    assert called["Loop"].results == [{"object": {"value": 4, "next": {"opaque": True}}}]
    assert called["Lazy"].results == [[0, 1, 2]]
    assert called["Start"] == Uncallable("takes a type that inputs cannot be made for: Action")


def test_generics_operators_and_constructors_are_called(called):
    assert (called["Pick"].results, called["Pick 1"].results, called["Get"].results) == ([3], ["text", None], [5])
    assert called["operator+"].results == [{"object": {"X": 2}}]
    assert called["Counter"].results == [{"object": {"total": 3}}]


def test_state_is_shared_within_a_request_and_fresh_for_the_next(called):
    first, second, third, refused = called["Add"].outcomes
    assert first == third
    assert (first.result, first.printed, second.result, second.printed) == (1, "11\n", 2, "13\n")
    assert first.changes == {"calls": 101, "Log": {"map": [["add", 100]]}, "total": 11}
    assert (refused.changes, refused.compared) == ({}, [[0, Relation.ABOVE | Relation.ONE_ABOVE, 5001, 5000]])
    assert [called["Add"].branches[at].text for at in refused.hits] == ["if (amount > 5000) return -1;", "return -1;"]
    once, other_run, again = called["Draw"].results
    assert once == again != other_run


def test_comparisons_of_any_numeric_type_are_reported(called):
    [outcome] = called["Mixed"].outcomes
    assert (outcome.result, [pair for _, _, *pair in outcome.compared]) == (True, [[2, 1], [97, 97], [0.25, 0.5]])


def test_exceptions_are_outcomes_and_other_failures_cost_one_request(called):
    thrown, asserted = called["Divide"].outcomes
    assert (thrown.thrown.partition(":")[0], thrown.steps) == ("DivideByZeroException", 1)
    assert called["Refuse"].outcomes[0].thrown == "NotSupportedException: no"
    assert asserted.error == "an assertion failed"
    assert called["Endless"].outcomes[1].error
    assert called["Big"].outcomes[0].error.startswith("OutOfMemoryException")
    assert [called[name].outcomes[0].overrun for name in ("Spin", "Nap", "Endless")] == [True, True, True]
    assert [called[name].results[-1] for name in ("Spin", "Big", "Nap", "Square")] == [1, 5, 0, 131073]
    assert called["Wrong"].compiles is False
