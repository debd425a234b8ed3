"""Running C++ and Python functions on given inputs, in the sandbox and with none of the verifier's code."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from sagkit.execution.judging.judge import Judge, compile_failure, in_parallel, new_nonce
from sagkit.execution.sandbox.toolchain import Toolchain

BATCH = 40
# Lines are counted, so that the same bugs are planted on any machine.
PYTHON = """
import io, json, sys
code, name, calls, max_lines, stop_at_no_end = json.load(sys.stdin)
sys.stdout = io.StringIO()
def count(*_):
    global lines
    if (lines := lines + 1) > max_lines:
        raise TimeoutError
    return count
for at, call in enumerate(calls):
    lines, space = 0, {}
    try:
        exec(code, space)
        sys.settrace(count)
        result = space[name](*call)
        sys.settrace(None)
        line = json.dumps({"result": result})
    except Exception as error:
        sys.settrace(None)
        line = json.dumps({"error": "no end" if isinstance(error, TimeoutError) else type(error).__name__})
    print(line, file=sys.__stdout__, flush=True)
    if stop_at_no_end and "no end" in line:
        break
"""
# Each call is a line of numbers, and runs in a fork. Arrays have their exact size, for the address sanitizer.
CPP = r"""
#include <bits/stdc++.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
using namespace std;
extern "C" const char* __asan_default_options() { return "detect_leaks=0:symbolize=0"; }
istringstream words;
size_t next_size() { size_t size; words >> size; return size; }
template <class T> void take(T& value) {
  if constexpr (is_arithmetic_v<T>) {
    long double number; words >> number; value = number;
    if (!words || (is_integral_v<T> && value != number)) _exit(1);
  } else if constexpr (is_pointer_v<T>) {
    using Item = remove_cv_t<remove_pointer_t<T>>;
    size_t size = next_size(); auto items = new Item[size + is_same_v<Item, char>]();
    for (size_t i = 0; i < size; i++) take(items[i]);
    value = items;
  } else if constexpr (is_array_v<T>) {
    size_t size = next_size(); if (size > extent_v<T>) _exit(1);
    for (size_t i = 0; i < size; i++) take(value[i]);
  } else { value.resize(next_size()); for (auto& item : value) take(item); }
}
template <class R, class... P> void run(R (*function)(P...)) {
  tuple<decay_t<P>...> given;
  apply([](auto&... each) { (take(each), ...); }, given);
  auto result = apply(function, given);
  ostringstream text;
  if constexpr (is_same_v<R, char>) text << quoted(string(1, result));
  else if constexpr (is_arithmetic_v<R>) text << setprecision(17) << +result;
  else text << quoted(string(result));
  if (text.str().find('\n') == string::npos) dprintf(3, "{\"result\": %s}", text.str().c_str());
}
@UNITS@
int main() {
  dup2(1, 3); dup2(2, 1);
  vector<string> lines;
  for (string line; getline(cin, line);) lines.push_back(line);
  for (auto& line : lines) {
    if (!fork()) {
      rlimit second{1, 1}; setrlimit(RLIMIT_CPU, &second); close(1); close(2);
      words.str(line);
      switch (next_size()) { @CASES@ }
      _exit(0);
    }
    wait(nullptr); dprintf(3, "\n");
  }
}
"""


class Job(NamedTuple):
    """The function of that `name` in `code`, and the arguments of its calls."""

    code: str
    name: str
    calls: Sequence[list[Any]]


def _outcome(line: str) -> dict[str, Any]:
    try:
        return dict(json.loads(line))
    except ValueError:
        return {"error": "undefined"}


def python_outcomes(judge: Judge, job: Job, max_lines: int, *, stop_at_no_end: bool = False) -> list[dict[str, Any]]:
    """Each call's `result` or `error`. The list is cut short where the sandbox ends the program."""
    ended = judge.run_python(PYTHON, json.dumps([*job, max_lines, stop_at_no_end]), new_nonce())
    return list(map(_outcome, ended.stdout.split("\n")[:-1]))


def _words(value: Any, is_text: bool) -> str:
    if isinstance(value, str) and not is_text and len(value) == 1:
        return str(ord(value))
    if isinstance(value, str):
        return " ".join(map(str, [len(value), *map(ord, value)]))
    if isinstance(value, list):
        return " ".join([str(len(value)), *(_words(item, is_text=False) for item in value)])
    return str(+value)


def _unit(number: int, job: Job) -> str:
    """Upstream leaves out the constants that size its matrices."""
    sizes = sorted(set(re.findall(r"\[([A-Z][A-Z_]*)]", job.code.partition("{")[0])))
    return f"namespace unit{number} {{ {''.join(f'const int {size} = 100; ' for size in sizes)}\n{job.code}\n}}"


def _batch(toolchain: Toolchain, jobs: Sequence[Job]) -> list[list[dict[str, Any]]]:
    cases = (f"case {number}: run(unit{number}::{job.name}); break;" for number, job in enumerate(jobs))
    code = CPP.replace("@CASES@", "\n".join(cases)).replace("@UNITS@", "\n".join(map(_unit, range(len(jobs)), jobs)))
    with toolchain.build(code, options=[*toolchain.commands.checks, "-O0"]) as program:
        if not compile_failure(program):
            lines = []
            for number, job in enumerate(jobs):
                declared = job.code.partition("(")[2].partition(")")[0].split(",")
                is_text = [bool(re.search(r"string|char\s*\*|char \w+\[", parameter)) for parameter in declared]
                lines += [" ".join([str(number), *map(_words, call, is_text)]) for call in job.calls]
            outcomes = map(_outcome, program.run("\n".join(lines), toolchain.limits(3600)).stdout.split("\n"))
            return [[next(outcomes) for _ in job.calls] for job in jobs]
    half = len(jobs) // 2
    return _batch(toolchain, jobs[:half]) + _batch(toolchain, jobs[half:]) if half else [[]]


def cpp_outcomes(toolchain: Toolchain, jobs: Sequence[Job]) -> list[list[dict[str, Any]]]:
    """Each call's `result`, or an `error` if a sanitizer ends it. Code that does not compile has none."""
    batches = [jobs[start : start + BATCH] for start in range(0, len(jobs), BATCH)]
    return [found for batch in in_parallel(toolchain, lambda some: _batch(toolchain, some), batches) for found in batch]
