"""The columns in which benchmarks are published, and their conversion to sagkit's. A new benchmark is one `Layout`."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from sagkit.core.errors import SagkitError
from sagkit.data.schema.apps_tests import CALL_IMPORTS, apps_tests
from sagkit.data.schema.cells import list_in, object_in, rows_of_columns
from sagkit.data.schema.columns import RawRow, folded
from sagkit.data.schema.evalplus_tests import plus_test, with_mended_oracle
from sagkit.data.schema.text import checked_text, label_of
from sagkit.languages.table import LANGUAGES

# A converted row names its answer's language under this key, which is also the dataset record's.
LANGUAGE = "target_language"
_LANGUAGE_NAMED = {alias: name for name, language in LANGUAGES.items() for alias in (name, *language.aliases)}
# The Hub stores CodeContests' languages as numbers, and its own files as names. Its PYTHON, or 1, is Python 2.
_CONTEST_LANGUAGES = {"python": ("3", "python3"), "cpp": ("2", "cpp"), "java": ("4", "java")}
_OTHER_ANSWERS = ("source", "completion", "solution", "output", "references", "reference", "prediction")


class _Cells(NamedTuple):
    """A row's cells by their folded names, and the language that the user asked for."""

    place: str
    values: Mapping[str, Any]
    language: str | None

    def get(self, *names: str) -> Any:
        """The first of these cells that is filled."""
        return next((value for name in names if (value := self.values.get(name)) not in (None, "")), None)

    def required(self, name: str) -> str:
        return checked_text(self.values.get(name), repr(name), self.place)

    def text(self, name: str) -> str:
        return checked_text(self.get(name) or "", repr(name), self.place)

    def texts(self, name: str) -> list[str]:
        return [checked_text(text, f"an item of {name}", self.place) for text in self.items(name)]

    def items(self, name: str) -> list[Any]:
        return list_in(self.get(name), name, self.place)

    def table(self, name: str, *columns: str) -> list[dict[str, Any]]:
        """These columns of a cell that holds a list of objects or, as the Hub stores one, an object of lists."""
        cell = self.get(name)
        if isinstance(cell, dict) or (isinstance(cell, str) and cell.lstrip().startswith("{")):
            lists = object_in(cell, name, self.place)
            rows = rows_of_columns(lists) or [{}] * any(lists.values())
        else:
            rows = self.items(name)
        found = [{column: row.get(column) if isinstance(row, dict) else None for column in columns} for row in rows]
        if any(None in row.values() for row in found):
            raise SagkitError(f"{self.place}: each entry of {name} needs {' and '.join(columns)}. Mend the row.")
        return found


class Layout(NamedTuple):
    """Rows that have all the `columns` are converted. Those columns are then dropped, and the others pass through.

    Rows that have the `sign` may lack the column of the `answer`, if no other column could hold one.
    """

    columns: tuple[str, ...]
    convert: Callable[[_Cells], dict[str, Any]]
    answer: str = ""
    sign: str = ""

    def fits(self, present: set[str]) -> bool:
        may_lack = self.sign in present and present.isdisjoint(_OTHER_ANSWERS)
        return "target" not in present and set(self.columns) - present <= ({self.answer} if may_lack else set())


def _answers(solutions: list[str]) -> dict[str, Any]:
    return {"target": next(iter(solutions), ""), "references": solutions}


def _humaneval(row: _Cells) -> dict[str, Any]:
    """An answer continues `prompt`. HumanEval-X has `example_test`, and its language in the task's id."""
    if "test_start" in row.values:
        raise SagkitError(f"{row.place}: this is ODEX's own file. Read it as `odex`, with --from and its folder.")
    prompt, test, example = row.required("prompt"), row.text("test"), row.text("example_test")
    named = label_of(row.get("language", "task_id")).partition("/")[0].lower()
    return {
        "id": row.get("id", "task_id"),
        "source": prompt,
        "code_prefix": prompt,
        "target": row.text("canonical_solution"),
        "tests": [with_mended_oracle(test)] if test else [],
        **({"public_tests": [example]} if example else {}),
        LANGUAGE: _LANGUAGE_NAMED.get(named, "python" if "def check(" in test else None),
    }


def _evalplus(row: _Cells) -> dict[str, Any]:
    """HumanEval+ has inputs and no outputs. Its `test` is only HumanEval's, which EvalPlus does not run."""
    if label_of(row.get("task_id")).lower().startswith("mbpp"):
        raise SagkitError(
            f"{row.place}: this file of MBPP+ stores tuples and sets as lists, and only EvalPlus's own code knows each "
            "task's types and how to compare its results. Use MbppPlus-OriginFmt.jsonl.gz from the same release, "
            "or the Hub's evalplus/mbppplus, which have the same inputs as runnable tests."
        )
    inputs, atol = row.items("base_input") + row.items("plus_input"), label_of(row.get("atol")) or "0"
    if not (all(isinstance(arguments, list) for arguments in inputs) and re.fullmatch(r"\d+(\.\d+)?(e-\d+)?", atol)):
        raise SagkitError(f"{row.place}: each input must be a list of arguments, and atol a number. Mend the row.")
    reference = row.required("prompt") + row.required("canonical_solution")
    tests = {"tests": [plus_test(reference, row.required("entry_point"), inputs, float(atol))]} if inputs else {}
    return _humaneval(row) | tests | {LANGUAGE: "python"}


def _multipl_e(row: _Cells) -> dict[str, Any]:
    """There are no answers. In most languages the one test is the rest of the program's file."""
    prompt, test = row.required("prompt"), row.values.get("tests")
    return {
        "id": row.get("id", "name", "task_id"),
        "task_id": row.get("task_id", "name"),
        "source": prompt,
        "code_prefix": prompt,
        "target": "",
        "tests": [test] if isinstance(test, str) and test else test or [],
        LANGUAGE: _LANGUAGE_NAMED.get(row.text("language").strip().lower()),
    }


def _mbpp(row: _Cells) -> dict[str, Any]:
    """The source shows the tests, as its authors' prompt does: only they give the function's name.

    MBPP+ has its further tests in `test`.
    """
    asserts = row.texts("test_list")
    setup = "\n".join(filter(None, [*row.texts("test_imports"), row.text("test_setup_code")]))
    tests = [test.replace("\r\n", "\n") for test in (setup, *asserts) if test and asserts]
    request = row.required("text" if "text" in row.values else "prompt")
    return {
        "id": row.get("id", "task_id"),
        "source": "\n".join([f"{request} Your code should pass these tests:", *asserts]),
        "target": row.text("code").replace("\r\n", "\n"),
        "tests": [*tests, *filter(None, [row.text("test")])],
        "public_tests": tests,
        LANGUAGE: "python",
    }


def _apps(row: _Cells) -> dict[str, Any]:
    """An answer is a whole program, which repeats any `starter_code`."""
    question, starter, solutions = row.required("question"), row.text("starter_code"), row.texts("solutions")
    cases = object_in(row.get("input_output"), "input_output", row.place)
    if starter.strip():
        question = f"{question.rstrip()}\n\n{starter.strip()}"
    return {
        "id": row.get("id", "problem_id"),
        "task_id": row.get("task_id", "problem_id", "id"),
        "source": question,
        **_answers(solutions),
        "tests": apps_tests(cases, row.place, starter or "".join(solutions[:1])),
        **({"code_prefix": CALL_IMPORTS} if cases.get("fn_name") else {}),
        LANGUAGE: "python",
    }


def _code_contests(row: _Cells) -> dict[str, Any]:
    """As in the benchmark, an answer must pass all three kinds of test. Names repeat, so they are no ids."""
    language = row.language or "python"
    solutions = [
        checked_text(entry["solution"], "a solution", row.place)
        for entry in row.table("solutions", "language", "solution")
        if label_of(entry["language"]).lower() in _CONTEST_LANGUAGES.get(language, ())
    ]
    # The judge gives a program standard input, and no files.
    uses_files = row.get("input_file", "output_file")
    public, private, generated = (
        [] if uses_files else row.table(f"{kind}_tests", "input", "output")
        for kind in ("public", "private", "generated")
    )
    return {
        "task_id": row.get("task_id", "name"),
        "source": row.required("description"),
        **_answers(solutions),
        "tests": public + private + generated,
        "public_tests": public,
        LANGUAGE: language,
    }


LAYOUTS = (
    Layout(("prompt", "canonical_solution", "base_input", "plus_input"), _evalplus),
    Layout(("prompt", "canonical_solution", "test"), _humaneval, "canonical_solution", "entry_point"),
    Layout(("prompt", "tests", "stop_tokens"), _multipl_e),
    Layout(("text", "code", "test_list"), _mbpp, "code", "test_list"),
    Layout(("prompt", "code", "test_list"), _mbpp, "code", "test_list"),
    Layout(("question", "solutions", "input_output"), _apps),
    Layout(("description", "solutions", "public_tests", "private_tests", "generated_tests"), _code_contests),
)


def layout_of(names: Iterable[str]) -> Layout | None:
    """The layout that these column names show. Rows with a `target` are in sagkit's own."""
    present = set(map(folded, names))
    return next((layout for layout in LAYOUTS if layout.fits(present)), None)


def _is_copied(name: str, value: Any, ours: Mapping[str, Any]) -> bool:
    return folded(name) in ours and value in (None, "", ours[folded(name)])


def converted(rows: Iterable[RawRow], layout: Layout, language: str | None = None) -> Iterator[RawRow]:
    """The rows in sagkit's columns. Where a benchmark has answers in several languages, `language` chooses."""
    for place, values in rows:
        ours = layout.convert(_Cells(place, {folded(name): value for name, value in values.items()}, language))
        others = {
            f"original_{name}" if folded(name) in ours else name: value
            for name, value in values.items()
            if folded(name) not in layout.columns and not _is_copied(name, value, ours)
        }
        yield RawRow(place, ours | others)
