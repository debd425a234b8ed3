"""Mutation operators for `planted_bugs.py`: small edits of Python code, rare guards, and variations of inputs."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from random import Random
from typing import Any, NamedTuple

from sagkit.languages.expressions import Expression
from sagkit.languages.outline import Part
from sagkit.languages.syntax import parse_python

Call = list[Any]
OPERATORS = {
    **{ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.FloorDiv: ast.Div, ast.Div: ast.FloorDiv},
    **{ast.Mod: ast.FloorDiv, ast.Pow: ast.Mult, ast.LShift: ast.RShift, ast.RShift: ast.LShift, ast.And: ast.Or},
    **{ast.Or: ast.And, ast.BitAnd: ast.BitOr, ast.BitOr: ast.BitXor, ast.BitXor: ast.BitOr, ast.Eq: ast.GtE},
    **{ast.NotEq: ast.Lt, ast.Lt: ast.Gt, ast.Gt: ast.NotEq, ast.LtE: ast.Eq, ast.GtE: ast.Eq},
}
BOUNDARIES = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
KEYWORDS = ("urgent", "null", "admin", "N/A", "TODO", "0x", "--", "none")


def _with(node: ast.AST, **fields: Any) -> Any:
    return type(node)(**vars(node) | fields)


def _comparisons(node: ast.AST, changes: dict[Any, Any]) -> Iterator[ast.AST]:
    if isinstance(node, ast.Compare) and type(node.ops[0]) in changes:
        yield _with(node, ops=[changes[type(node.ops[0])](), *node.ops[1:]])


def _operators(node: ast.AST) -> Iterator[Any]:
    yield from _comparisons(node, OPERATORS)
    if isinstance(node, ast.BinOp | ast.AugAssign | ast.BoolOp) and type(node.op) in OPERATORS:
        yield _with(node, op=OPERATORS[type(node.op)]())
    elif isinstance(node, ast.Call) and (name := getattr(node.func, "id", "")) in ("min", "max", "abs"):
        yield node.args[0] if name == "abs" else _with(node, func=ast.Name("max" if name == "min" else "min"))


def _constants(node: ast.AST) -> Iterator[Any]:
    match node:
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value)):
            yield from (ast.Constant(other) for other in (value + 1, value - 1) if other >= 0)
        case ast.Constant(value=float(value)):
            yield ast.Constant(round(value * 1.01 + 0.01, 6))
        case ast.Constant(value=str(value)) if value:
            yield ast.Constant(value[:-1] + chr(ord(value[-1]) + 1))


def _boundaries(node: ast.AST) -> Iterator[Any]:
    yield from _comparisons(node, BOUNDARIES)
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "range":
        start, stop, *step = node.args if len(node.args) > 1 else [ast.Constant(0), *node.args]
        for sign in (ast.Add(), ast.Sub()):
            yield _with(node, args=[start, ast.BinOp(stop, sign, ast.Constant(1)), *step])
        yield _with(node, args=[ast.BinOp(start, ast.Add(), ast.Constant(1)), stop, *step])


def _dropped_branches(node: ast.AST) -> Iterator[Any]:
    if isinstance(node, ast.If):
        yield node.orelse or ast.Pass()
        yield from [_with(node, orelse=[])] if node.orelse else []
    elif isinstance(node, ast.IfExp):
        yield from (node.body, node.orelse)
    elif isinstance(node, ast.BoolOp):
        yield from (_with(node, values=[kept for kept in node.values if kept is not lost]) for lost in node.values)


EDITS: dict[str, Callable[[ast.AST], Iterator[Any]]] = {
    "operators": _operators,
    "constants": _constants,
    "boundaries": _boundaries,
    "dropped branches": _dropped_branches,
}


class _Replacer(ast.NodeTransformer):
    def __init__(self, old: ast.AST, new: Any) -> None:
        self._old, self._new = old, new

    def visit(self, node: ast.AST) -> Any:
        return self._new if node is self._old else self.generic_visit(node)


def mutants(code: str, kind: str) -> list[str]:
    """Every program that one edit of this kind makes of the Python `code`."""
    tree = parse_python(code)
    edits = (deepcopy((tree, node, new)) for node in ast.walk(tree) for new in EDITS[kind](node))
    return list(dict.fromkeys(ast.unparse(_Replacer(old, new).visit(copy)) for copy, old, new in edits))


def lengths_of(function: Part, calls: Sequence[Call]) -> dict[int, int]:
    """For the position of each argument that gives a sequence's length, that sequence's position."""
    sequences = [at for at, value in enumerate(calls[0]) if isinstance(value, list | str)]
    named = [at for at, given in enumerate(function.parameters) if re.match(r"(?i)[nm]\d?$|.*(len|size)", given.name)]
    lengths: dict[int, int] = {}
    for at in named:
        fits = [s for s in sequences if all(type(call[at]) is int and 0 <= call[at] <= len(call[s]) for call in calls)]
        if fits:
            lengths[at] = min(fits, key=lambda other: other in lengths.values())
    return lengths


def _is_flat(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and not any(isinstance(item, list) for item in value))


def _like(items: list[Any], model: Any) -> Any:
    """The `items` as text if the `model` is text, and sorted if it is a sorted list."""
    return "".join(items) if isinstance(model, str) else sorted(items) if model == sorted(model) else items


def resized(call: Call, length: int, lengths: dict[int, int], random: Random) -> Call:
    """The call with `length` items, drawn from its own, in each flat sequence."""
    new = [_like(random.choices(value, k=length), value) if _is_flat(value) and value else value for value in call]
    return [len(new[lengths[at]]) if at in lengths else value for at, value in enumerate(new)]


def varied(call: Call, lengths: dict[int, int], random: Random) -> Call:
    """A plain random variation of a test's input, which looks at no code. Its numbers keep their signs."""
    new = resized(call, random.randint(1, 12), lengths, random)
    for at, value in enumerate(new):
        if type(value) is int and at not in lengths:
            size = random.choice([abs(abs(value) + random.randint(-3, 3)), random.randint(0, min(abs(value), 12))])
            new[at] = size if value >= 0 else -size
    return new


class Term(NamedTuple):
    """A number that a guard can test, if `exists` holds. Texts are templates, whose `{0}` is the first parameter."""

    cpp: str
    python: str
    get: Callable[[Call], Any]
    put: Callable[[Call, int], Call]
    exists: "Term | None" = None


class Guard(NamedTuple):
    """A condition in both languages, as templates, and the input that it was built around."""

    form: str
    cpp: str
    python: str
    call: Call


def _put(call: Call, at: int, value: Any) -> Call:
    return [*call[:at], value, *call[at + 1 :]]


def _length(at: int, lengths: dict[int, int], random: Random) -> Term:
    def put(call: Call, length: int) -> Call:
        return resized(call, length, lengths, random)

    for given in (given for given, sequence in lengths.items() if sequence == at):
        return Term(f"{{{given}}}", f"{{{given}}}", lambda call: call[given], put)  # noqa: B023
    return Term(f"(int) {{{at}}}.size()", f"len({{{at}}})", lambda call: len(call[at]), put)


def _number(at: int) -> Term:
    return Term(f"{{{at}}}", f"{{{at}}}", lambda call: call[at], lambda call, value: _put(call, at, value))


def _item(at: int, length: Term, *, is_last: bool) -> Term:
    def place(call: Call) -> int:
        return max(length.get(call) - 1, 0) if is_last else 0

    def put(call: Call, value: int) -> Call:
        return _put(call, at, _put(call[at], place(call), value))

    texts = (f"{{{at}}}[{f'{size} - 1' if is_last else 0}]" for size in (length.cpp, length.python))
    return Term(*texts, lambda call: call[at][place(call)] if call[at] else 0, put, length)


def _conditions(numbers: list[Term], sizes: list[Term], random: Random) -> Iterator[tuple[str, str, dict[Term, int]]]:
    """Each form, with a condition on the terms `a` and `b`, and their values that meet it."""
    pick, between = random.choice, random.randint
    if sizes:
        limit = pick([20, 32, 50, 64, 100, 128])
        yield "a long input", f"a > {limit}", {pick(sizes): limit + between(1, 9)}
    if not numbers:
        return
    first, value = pick(numbers), pick([between(11, 99), between(101, 999), pick([255, 365, 404, 1024, 9999])])
    yield "a special value", f"a == {value}", {first: value}
    limit = pick([100, 255, 500, 1000, 5000, 65535])
    yield "a threshold", f"a {pick(['>', '>='])} {limit}", {first: limit + between(1, 9)}
    modulus = pick([37, 60, 97, 100, 128, 400])
    rest = pick([0, between(1, modulus - 1)])
    yield "a remainder", f"a > {modulus} && a % {modulus} == {rest}", {first: modulus * 2 + rest}
    low, small, other = between(20, 300), between(3, 30), between(11, 60)
    if others := [term for term in numbers if term is not first]:
        relations = [
            (f"a == b + {other}", small + other),
            (f"a + b == {low + small}", low),
            ("a == b * b + 2", small**2 + 2),
            ("b > 2 && a == 7 * b", 7 * small),
        ]
        text, value = pick(relations)
        yield "a relation", text, {pick(others): small, first: value}
    if others := others + sizes:
        yield "a conjunction", f"b == {small} && a > {other}", {pick(others): small, first: other + between(1, 9)}
    else:
        yield "a conjunction", f"a > {low} && a < {low + 9} && a % 2 == {low % 2}", {first: low + 4}


def _written(condition: str, terms: Sequence[Term], language: str) -> str:
    texts = {name: getattr(term, language) for name, term in zip("ba"[-len(terms) :], terms, strict=True)}
    needs = dict.fromkeys(f"{getattr(term.exists, language)} > 0" for term in terms if term.exists)
    text = " && ".join([*needs, re.sub(r"\b[ab]\b", lambda name: texts[name[0]], condition)])
    return text.replace("&&", "and") if language == "python" else text


def guards(function: Part, calls: Sequence[Call], random: Random) -> list[Guard]:
    """A guard of each form that the function's parameters allow. None of them holds on any of the `calls`."""
    lengths, base = lengths_of(function, calls), random.choice(calls)
    numbers, sizes, found = list[Term](), list[Term](), []
    for at, (value, parameter) in enumerate(zip(base, function.parameters, strict=False)):
        if type(value) is int and at not in lengths:
            numbers.append(_number(at))
        elif _is_flat(value) and value and (at in lengths.values() or re.search("string|vector", parameter.type)):
            sizes.append(size := _length(at, lengths, random))
            if type(value[0]) is int:
                numbers += [_item(at, size, is_last=False), _item(at, size, is_last=True)]
            elif isinstance(value, str) and "string" in parameter.type:
                word, name, half = random.choice(KEYWORDS), f"{{{at}}}", len(value) // 2
                inside = value[:half] + word + value[half:]
                cpp, python, text = random.choice([
                    (f'{name} == "{word}"', f"{name} == {word!r}", word),
                    (f'{name}.rfind("{word}", 0) == 0', f"{name}.startswith({word!r})", word + value),
                    (f'{name}.find("{word}") != string::npos', f"{word!r} in {name}", inside),
                ])  # fmt: skip
                call = [len(text) if lengths.get(other) == at else given for other, given in enumerate(base)]
                if not any(word in test[at] for test in calls):
                    found.append(Guard("a keyword", cpp, python, _put(call, at, text)))
    for form, condition, values in _conditions(numbers, sizes, random):
        call, terms, test = base, list(values), Expression(condition.replace("&&", "and"), form)
        for term, value in values.items():
            call = term.put(call, value)
        met = [test({"a": terms[-1].get(given), "b": terms[0].get(given)}) for given in (call, *calls)]
        if met[0] and not any(met[1:]):
            found.append(Guard(form, _written(condition, terms, "cpp"), _written(condition, terms, "python"), call))
    return found
