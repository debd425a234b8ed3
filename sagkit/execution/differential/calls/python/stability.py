"""Checks that a Python call can be written as a stable assertion. The sandbox runs this, so it imports no sagkit."""

import ast
import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, cast

_Load = Callable[..., Any]


def literals(*values: object) -> list[str]:
    """Each value as Python source, or nothing unless all can be read back."""
    with contextlib.suppress(Exception):
        if tuple(map(ast.literal_eval, texts := list(map(repr, values)))) == values:
            return texts
    return []


class _SetMakers(ast.NodeTransformer):
    """Passes each expression that can make a set through `__reordered__`."""

    def _wrapped(self, node: ast.expr) -> ast.expr:
        return ast.Call(ast.Name("__reordered__", ast.Load()), [cast(ast.expr, self.generic_visit(node))], [])

    visit_Set = visit_SetComp = visit_Call = visit_BinOp = _wrapped

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.MatchValue:
        return node


def _sets_in(order: Callable[[list[Any]], list[Any]]) -> dict[str, object]:
    """The global names under which a module's sets give their items in another `order`."""

    class Reordering:
        def __iter__(self) -> Iterator[Any]:
            return iter(order(list(cast(Any, super()).__iter__())))

        def __repr__(self) -> str:
            return f"{{{repr(items)[1:-1]}}}" if (items := list(self)) else "set()"

    class OtherSet(Reordering, set[Any]):
        def pop(self) -> Any:
            self.remove(item := next(iter(self), None))
            return item

    kinds: dict[type, type] = {set: OtherSet, frozenset: type("frozenset", (Reordering, frozenset), {})}
    names: dict[str, object] = {plain.__name__: other for plain, other in kinds.items()}
    return names | {"__reordered__": lambda value: kinds[type(value)](value) if type(value) in kinds else value}


def reordering_loaders(source: str, file: str, load: _Load) -> list[_Load]:
    """Functions that load the code with its sets reversed, rotated and shuffled. None if it can make no set."""
    tree = ast.parse(source)
    has_sets = any(isinstance(node, ast.Set | ast.SetComp) for node in ast.walk(tree))
    if not (has_sets or any(word in source for word in ("set", ".keys(", ".items("))):
        return []
    code = compile(ast.fix_missing_locations(_SetMakers().visit(tree)), file, "exec")
    orders: list[Callable[[list[Any]], list[Any]]] = [
        lambda items: items[::-1],
        lambda items: items[1:] + items[:1],
        lambda items: __import__("random").Random(0).sample(items, len(items)),
    ]
    return [partial(load, code, **_sets_in(order)) for order in orders]


def in_any_order(outcome: dict[str, Any], others: list[dict[str, Any]]) -> dict[str, Any]:
    """The outcome of a call, given those with other orders of its sets. Only the order of a result's items may vary."""
    is_unordered = False
    for other in others if outcome["literals"] else ():
        (result, after), (got, left) = (map(ast.literal_eval, call["literals"]) for call in (outcome, other))
        if result != got:
            is_unordered = isinstance(result, list | tuple) and sorted(result) == sorted(got)
        if (result != got and not is_unordered) or after != left or outcome["printed"] != other["printed"]:
            return {"error": "its result varies"}
    return outcome | {"is_unordered": is_unordered}
