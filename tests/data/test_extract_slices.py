"""An extracted function has what it needs and no more. The languages' own toolchains say whether it runs."""

import shutil
import textwrap
from pathlib import Path

import pytest

from sagkit.data.extraction import definitions as reasons
from sagkit.data.extraction.functions import LINKERS, extract_functions
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.execution.settings import Execution
from sagkit.languages.table import LANGUAGES

# Each repository is a text of files. What the function does not need has "spare" in its name.
PYTHON = '''
--- pack/__init__.py
from .numbers import double
--- pack/numbers.py
from . import constants
def double(x):
    """The spare docstring."""
    return constants.FACTOR * x
--- pack/constants.py
FACTOR = 2
--- pack/main.py
import math, os as spare_module
from functools import lru_cache, reduce as spare_name
from pack import double as twice
TABLE = {}
for key in range(5):
    TABLE[key] = key * key
spare = print("spare")
class Box:
    def __init__(self, value): self.value = value
    def get(self): return self.value
    def spare_method(self): pass
def x(): return "spare"
@lru_cache(None)
def wanted(x: int) -> "Box":
    def inner(y): return twice(y)
    return inner(Box(TABLE[x]).get()) + math.isqrt(4)
'''
CPP = """
--- include/lib/sum.h
#ifndef SUM_H
#define SUM_H
#include <vector>
#include <map>
#define LIB_EXPORT
#define SQUARE(x) ((x) * (x))
#ifdef _WIN32
typedef unsigned __int64 uint64_t;
#endif
namespace lib {
const int kStart = 2, kOther = 0;
LIB_EXPORT int sum(const std::vector<int>& values, int start = kStart);
int spare(int x);
class Counter {
 public:
  using Step = int (*)(int);
  explicit Counter(int n) : n_(n) {}
  ~Counter();
  int get() const;
  int spare_method() { return 0; }
 private:
  struct Link { Step step; };
  Link link_;
  int n_;
};
}
#endif
--- src/sum.cc
#include "lib/sum.h"
namespace lib {
int sum(const std::vector<int>& values, int start) { for (int v : values) start += v; return start; }
int spare(int x) { return x; }
Counter::~Counter() = default;
int Counter::get() const { return n_; }
}
--- src/use.cpp
#include <lib/sum.h>
using namespace lib;
static int later(int x);
static int later(int x, int spare_parameter) { return x; }
int wanted(int x) { uint64_t y = later(x); return sum({Counter(y).get(), SQUARE(x)}); }
static int later(int x) { return SQUARE(x); }
"""
C = """
--- list.c
#include <stdio.h>
#include <stdlib.h>
typedef struct node { int value; struct node *next; } Node;
enum { BONUS = 17 };
struct box { int value; };
static void fill(struct box **box) {
    *box = calloc(1, sizeof(struct box));
}
int wanted(int x) { Node *head = malloc(sizeof(Node));
    struct box *box;
    fill(&box);
    // A full stop is no access to a member.
    puts("");
    head->next = malloc(sizeof(Node));
    return head->next->value = x + BONUS; }
int main(void) { puts("spare"); }
"""
JAVA = """
--- src/a/Maths.java
package a;
public final class Maths {
    public static final int BONUS = 2;
    public static int twice(int x) { return 2 * x; }
    public static long twice(long spare) { return 2 * spare; }
}
--- src/b/Mode.java
package b;
enum Mode { UP(1), DOWN(-1); final int sign; Mode(int sign) { this.sign = sign; } int spare() { return 0; } }
--- src/b/Use.java
package b;
import a.Maths;
import java.util.Spare;
import static a.Maths.BONUS;
public class Use implements SpareInterface {
    private static final int[] SQUARES = new int[5];
    static { for (int i = 0; i < 5; i++) SQUARES[i] = Objects.hashCode(i * i); }
    private int spare;
    public static int wanted(int x) {
        int square = List.of(x).stream().map(i -> SQUARES[i]).toList().get(0);
        return Maths.twice(square) + BONUS * Mode.UP.sign;
    }
}
"""
CSHARP = """
--- Maths.cs
namespace Lib { public static class Maths { public static int Twice(int x) => 2 * x; static int Spare() => 0; } }
--- Use.cs
using Lib;
using System.Text.RegularExpressions;
namespace App
{
    public class Use
    {
        const int Bonus = 2;
        int SpareProperty { get; set; }
        public static int wanted(int x) { return Maths.Twice(new List<int> { x, x, x }.Sum()) + Math.Abs(Bonus); }
    }
}
"""
JAVASCRIPT = """
--- maths.js
exports.twice = function (x) { return 2 * x }
exports.spare = () => 0
--- use.mjs
import { twice } from './maths.js'
import { strictEqual as same } from 'node:assert'
import spare from 'left-pad'
const TABLE = {}
TABLE.bonus = 2
class Box { constructor(value) { this.value = value } get() { return this.value } spareMethod() {} }
export const wanted = (x, { y = 0 } = {}) => { same(y, 0)
  return Number(`${twice(new Box(x * x).get())}`) + TABLE.bonus }
"""
RUBY = """
--- maths.rb
module Maths
  BONUS = 2
  def self.twice(x)
    2 * x
  end
  def self.spare; end
end
--- use.rb
require 'set'
require_relative 'maths'
class Box
  attr_reader :value
  def initialize(value)
    @value = value
  end
  def spare_method; end
end
def wanted(x)
  Maths.twice(Box.new(Set[x * x].first).value) + Maths::BONUS
end
puts 'spare'
"""
BASH = """
--- maths.sh
twice() { echo $((2 * $1)); }
spare() { :; }
--- use.sh
{
source "$(dirname "$0")/maths.sh"
readonly BONUS=2
SPARE=1
wanted() { echo $(($(twice $(($1 * $1))) + BONUS)); }
}
"""
_PRINTF = '#include <cstdio>\nint main() { printf("%d", wanted(3)); }'


def extracted(folder: Path, repository: str, *, for_docstrings: bool = False):
    for file in repository.split("\n--- ")[1:]:
        name, _, text = file.partition("\n")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")
    return extract_functions([folder], LINKERS, (), 60, for_docstrings)


@pytest.mark.parametrize(
    ("repository", "call"),
    [
        pytest.param(PYTHON, "print(wanted(3))", id="python"),
        pytest.param(CPP, _PRINTF, id="cpp"),
        pytest.param(C, _PRINTF, id="c"),
        pytest.param(
            JAVA, "class M { public static void main(String[] a) { System.out.print(Use.wanted(3)); } }", id="java"
        ),
        pytest.param(CSHARP, "class M { static void Main() { System.Console.Write(Use.wanted(3)); } }", id="csharp"),
        pytest.param(JAVASCRIPT, "console.log(wanted(3))", id="javascript"),
        pytest.param(RUBY, "puts wanted(3)", id="ruby"),
        pytest.param(BASH, "wanted 3", id="bash"),
    ],
)
def test_a_function_runs_alone_and_has_nothing_spare(tmp_path, repository, call):
    found = extracted(tmp_path, repository)
    assert "wanted" in [own.name for own in found.functions], found.dropped
    function = next(own for own in found.functions if own.name == "wanted")
    assert not any(word in function.code.lower() for word in ("spare", "<map>", "regular", "_win32", "export"))
    if not all(map(shutil.which, LANGUAGES[function.language].toolchain.tools)):
        pytest.skip(f"{function.language} is not installed")
    with Toolchain(function.language, Execution()).build(f"{function.code}\n{call}\n") as program:
        assert not program.compiled.status, program.compiled.stderr
        assert program.run("").stdout.strip() == "20"


@pytest.mark.parametrize(
    ("repository", "reason"),
    [
        ("a.py\nimport yaml\ndef f(x): return yaml.dump(x)", reasons.LIBRARY),
        ("a.py\ndef f(x):\n    import yaml\n    return x", reasons.LIBRARY),
        ("a.py\nfrom . import b\ndef f(N): return b.N + N\n--- b.py\nN = 1", reasons.NOT_INLINED),
        ("a.py\nfrom .b import N\ndef f(x): return N\n--- b.py\nfrom .a import N", reasons.NOT_INLINED),
        ("a.py\nfrom .b import M\nN = 1\ndef f(x): return M + N\n--- b.py\nN = 2\nM = N", reasons.CLASH),
        ("a.py\nfrom .b import M\ndef f(x): return max(M)\n--- b.py\nmax = 2\nM = max", reasons.CLASH),
        ("a.py\ndef f(x): return missing", reasons.UNDEFINED),
        ("a.py\nn = int(input())\ndef f(x): return n", reasons.READS_INPUT),
        ("a.py\ndef f(x): return 1\ndef f(x): return 2", reasons.CONDITIONAL),
        ("a.py\ndef f(x): return 1\n--- b.py\ndef f(x):\n\treturn 1", reasons.DUPLICATE),
        ("a.py\ndef f(x): raise NotImplementedError", reasons.EMPTY),
        ("a.py\nclass A:\n    def __init__(self): self.x = 1", reasons.SPECIAL),
        ("a.py\ndef f(x):\n" + "    x += 1\n" * 60, reasons.TOO_LONG),
        ("a.cpp\nint g(int);\nint f(int x) { return g(x); }", reasons.UNDEFINED),
        ("a.cpp\n#include <zlib.h>\nint f(int x) { return crc32(x, 0, 0); }", reasons.LIBRARY),
        ("a.cpp\n#ifdef _WIN32\nint f(int x) { return x; }\n#endif", reasons.CONDITIONAL),
        ("a.cpp\n#include <cassert>\nvoid test_f() { assert(1); }", reasons.TEST),
        ("A.java\nabstract class A { int f(int x) { return x; } }", reasons.ABSTRACT),
        ("A.java\nimport org.x.B;\nclass A { static int f(int x) { return B.g(x); } }", reasons.LIBRARY),
        ("A.cs\nclass A { static int F(ListNode x) { return 1; } }", reasons.UNDEFINED),
        ("a.js\nfunction f(x) { return document.title }", reasons.UNDEFINED),
        ("a.rb\nmodule A\n  def f(x)\n    x\n  end\nend", reasons.ABSTRACT),
    ],
)
def test_why_a_function_is_left_out(tmp_path, repository, reason):
    assert extracted(tmp_path, f"\n--- {repository}").dropped == {reason: 1}


def test_a_static_method_stays_in_its_class_and_overloads_have_their_own_ids(tmp_path):
    source = """
        --- A.java
        class A extends Base {
            static int f(int x) { return x; }
            static int f(String x) { return f(x.length()); }
        }"""
    first, second = extracted(tmp_path, textwrap.dedent(source)).functions
    assert (first.id, second.id, second.line) == ("A.java::A.f(int)", "A.java::A.f(String)", 3)
    assert first.code == "class A {\n    static int f(int x) { return x; }\n}\n"
    assert "f(int x)" in second.code


@pytest.mark.parametrize(
    ("repository", "signature"),
    [
        ('a.py\ndef f(x):  # note\n    """Adds one to x."""\n    return x + 1', "def f(x):"),
        ('a.py\nclass A:\n    def f(self): "Adds one to x."; return 1', "class A:\n    def f(self):"),
        (
            'a.h\n// Adds one to x.\nint f(int x);\n--- a.c\n#include "a.h"\nint f(int x) { return x + 1; }',
            "int f(int x)",
        ),
        (
            "A.java\nclass A {\n  /**\n   * Adds one to x.\n   */\n  int f(int x) { return 1; } }",
            "class A\n  int f(int x)",
        ),
        ("A.cs\nclass A {\n  /// <summary>Adds one to x.</summary>\n  int f(int x) => 1; }", "class A\n  int f(int x)"),
        ("a.js\n/** Adds one to x. */\nexport const f = (x) => x + 1", "const f = (x) =>"),
        ("a.rb\n# Adds one to x.\ndef f(x)\n  x + 1\nend", "def f(x)"),
        ("a.rb\nclass A\n  # Adds one to x.\n  def f(x)\n    x + 1\n  end\nend", "class A\n  def f(x)"),
        ("a.sh\n#!/bin/sh\n\n# Adds one to x.\nf() { echo 1; }", "f()"),
    ],
)
def test_a_docstring_is_parted_from_its_code(tmp_path, repository, signature):
    (function,) = extracted(tmp_path, f"\n--- {repository}", for_docstrings=True).functions
    assert (function.doc, function.signature) == ("Adds one to x.", signature)
    assert "Adds" not in function.code


@pytest.mark.parametrize(
    "repository",
    [
        "A.java\nclass A { int x; int getX() { return x; } void setX(int x) { this.x = x; /* Stored. */ }\n"
        "A withX(int y) { x = y; return this; } int next() { return x + 1; } void add(int y) { x += y; } }",
        "A.cs\nclass A { int x; int GetX() => x; void SetX(int y) { x = y; } A WithX(int y) { x = y; return this; }\n"
        "int next() => x + 1; void add(int y) { x += y; } }",
        "a.cpp\nstruct A { int x; int get() const; void set(int y) { this->x = y; }\n"
        "A& with(int y) { x = y; return *this; } int next() { return x + 1; } void add(int y) { x += y; } };\n"
        "int A::get() const { return x; }",
        "a.js\nclass A { #x = 0; getX() { return this.#x } setX(y) { this.#x = y }\n"
        "withX(y) { this.#x = y; return this } next() { return this.#x + 1 } add(y) { this.#x += y } }",
        "a.py\nclass A:\n  def get(self):\n    'The x.'\n    return self.x\n  def put(self, y): self.x = y  # Stored.\n"
        "  def on(self, y): self.x = y; return self\n  def next(self): return self.x + 1\n"
        "  def add(self, y): self.x += y",
        "a.rb\nclass A\ndef get\n@x\nend\ndef put(y)\n@x = y\nend\ndef on(y)\n@x = y\nself\nend\n"
        "def next\n@x + 1\nend\ndef add(y)\n@x += y\nend\nend",
    ],
)
def test_plain_getters_and_setters_are_no_rows(tmp_path, repository):
    found = extracted(tmp_path, f"\n--- {repository}")
    assert ([own.name for own in found.functions], found.dropped) == (["next", "add"], {reasons.SPECIAL: 3})


def test_the_line_limit_counts_imports_and_blank_lines(tmp_path):
    (tmp_path / "a.py").write_text("import math\nN = 2\ndef f(x): return math.sqrt(x) + N")
    fitting, over = (extract_functions([tmp_path], LINKERS, (), limit, for_docstrings=False) for limit in (7, 6))
    assert len(fitting.functions[0].code.splitlines()) == 7 and over.dropped == {reasons.TOO_LONG: 1}


def test_a_leading_scope_operator_names_only_what_is_global(tmp_path):
    source = """
        --- a.cpp
        #include <cctype>
        const int base = 1;
        namespace other { int two() { return 2; } }
        namespace opened { int three() { return 3; } }
        using namespace opened;
        namespace text {
        bool isupper(int spare) { return spare; }
        int f(int base) { return ::isupper(base) + ::base + ::other::two() + ::three(); }
        }"""
    code = extracted(tmp_path, textwrap.dedent(source)).functions[-1].code
    assert "spare" not in code and all(text in code for text in ("<cctype>", "base = 1", "return 2", "return 3"))
