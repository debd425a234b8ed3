"""A safe evaluator of Python expressions over named values, for text that cannot be trusted.

Nothing is given to `eval`. The syntax tree is checked against a whitelist and then interpreted, and every operation
pays for the size of its operands before it runs.
"""

import ast
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import GeneratorType
from typing import Any

from sagkit.core.errors import SagkitError
from sagkit.languages.syntax import parse_python

MAX_CHARACTERS, MAX_DEPTH, MAX_INTEGER_BITS = 2000, 40, 4096
MAX_STEPS = 2_000_000  # A step is a node that is evaluated, or an item or a character of an operand.
CONSTANTS = {"true": True, "false": False, "null": None}
_MAX_HASH_COLLISIONS = 16

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, whole: item in whole,
    ast.NotIn: lambda item, whole: item not in whole,
}
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_SYNTAX = (
    *(ast.Constant, ast.Name, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.Subscript, ast.Slice, ast.IfExp),
    *(ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.And, ast.Or, ast.Load, *_OPERATORS),
)
_METHODS = (
    *("isalnum", "isalpha", "isascii", "isdecimal", "isdigit", "isidentifier", "islower", "isprintable", "isspace"),
    *("isupper", "startswith", "endswith", "count", "find", "index", "casefold", "lower", "upper", "replace", "join"),
    *("strip", "lstrip", "rstrip", "split", "splitlines"),
    *("get", "items", "keys", "values", "isdisjoint", "issubset", "issuperset"),
)
_KEYWORDS = ("default", "reverse")


class _LimitError(Exception):
    """An expression asks for more than it may have."""


def _set(items: Iterable[Any] = ()) -> set[Any]:
    """Items that are made to share a hash would take quadratic time."""
    distinct, hashes = set[Any](), Counter[int]()
    for item in items:
        if item not in distinct:
            distinct.add(item)
            hashes[hash(item)] += 1
            if hashes[hash(item)] > _MAX_HASH_COLLISIONS:
                raise _LimitError(f"over {_MAX_HASH_COLLISIONS} keys have one hash")
    return distinct


def _dict(pairs: list[Any]) -> dict[Any, Any]:
    _set(key for key, _ in pairs)
    return dict(pairs)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (abs, all, any, chr, divmod, len, max, min, ord, sorted)},
    **{function.__name__: function for function in (bool, float, int, list, range, str, tuple)},
    "enumerate": lambda items, start=0: list(enumerate(items, start)),
    "reversed": lambda items: list(reversed(items)),
    "round": lambda number, digits=None: round(number, digits and max(digits, -MAX_INTEGER_BITS)),
    "set": _set,
    "sum": lambda items: sum(items),  # With a start, it would join lists in quadratic time.
    "zip": lambda *sequences: list(zip(*sequences, strict=False)),
}


def _targets(node: ast.expr) -> set[str]:
    if isinstance(node, ast.Tuple | ast.List):
        return set().union(*map(_targets, node.elts))
    if not isinstance(node, ast.Name) or node.id in CONSTANTS:
        raise ValueError("a comprehension may assign only to names")
    return {node.id}


def _free_names(node: ast.AST, depth: int = 0) -> set[str]:
    """The names of the values that `node` needs. It raises `ValueError` for whatever is not on the whitelist."""

    def names(children: Iterable[ast.AST]) -> set[str]:
        return set().union(*(_free_names(child, depth + 1) for child in children))

    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    match node:
        case ast.Name(id=name):
            return {name} - set(CONSTANTS)
        case ast.Call(keywords=keywords) if any(keyword.arg not in _KEYWORDS for keyword in keywords):
            raise ValueError(f"the only keyword arguments are {' and '.join(_KEYWORDS)}")
        case ast.Call(func=ast.Name(id=name)) if name in _FUNCTIONS:
            return names([*node.args, *(keyword.value for keyword in node.keywords)])
        case ast.Call(func=ast.Attribute(value=owner, attr=name), keywords=[]) if name in _METHODS:
            return names([owner, *node.args])
        case ast.Call(func=ast.Attribute(attr=name)):
            raise ValueError(f"this call of {name} is not allowed. The methods are {', '.join(sorted(_METHODS))}")
        case ast.Call():
            raise ValueError(f"it may call only {', '.join(sorted(_FUNCTIONS))}")
        case ast.Dict(keys=keys) if None in keys:
            raise ValueError("unpacking is not allowed")
    if isinstance(node, _COMPREHENSIONS):
        needed = names([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt])
        for loop in reversed(node.generators):
            if loop.is_async:
                raise ValueError("async is not allowed")
            needed = ((needed | names(loop.ifs)) - _targets(loop.target)) | names([loop.iter])
        return needed
    if not isinstance(node, _SYNTAX) or isinstance(getattr(node, "value", None), bytes | complex):
        raise ValueError(f"Python's {type(node).__name__} syntax is not allowed here")
    return names(ast.iter_child_nodes(node))


def _bound(target: Any, value: Any) -> dict[str, Any]:
    if isinstance(target, ast.Name):
        return {target.id: value}
    pairs = zip(target.elts, value, strict=True)
    return {name: item for inner, part in pairs for name, item in _bound(inner, part).items()}


class _Evaluation:
    """One run of an expression that has passed `_free_names`, with its budget of steps."""

    def __init__(self) -> None:
        self._steps = 0

    def _spend(self, steps: int) -> None:
        self._steps += max(steps, 0)
        if self._steps > MAX_STEPS:
            raise _LimitError(f"it takes over {MAX_STEPS:,} steps")

    def _paid(self, value: Any) -> Any:
        """Pay for everything in `value`. An item that occurs twice is paid for twice."""
        if isinstance(value, int):
            if value.bit_length() > MAX_INTEGER_BITS:
                raise _LimitError(f"an integer has over {MAX_INTEGER_BITS:,} bits")
            self._spend(value.bit_length() // 64)
        elif isinstance(value, str | bytes):
            self._spend(len(value))
        elif isinstance(value, range):
            self._spend(len(value) * (1 + max(abs(value.start), abs(value.stop)).bit_length() // 64))
        elif isinstance(value, list | tuple | set | frozenset | dict):
            self._spend(len(value))
            for item in value.items() if isinstance(value, dict) else value:
                self._paid(item)
        return value

    def _operand(self, node: ast.expr, values: Mapping[str, Any]) -> Any:
        return self._paid(self.value(node, values))

    def _arithmetic(self, sign: ast.operator, left: Any, right: Any) -> Any:
        if isinstance(sign, ast.Mod) and isinstance(left, str | bytes):
            raise TypeError("% does not format text here")
        if isinstance(sign, ast.Mult):
            for items, times in ((left, right), (right, left)):
                if isinstance(items, str | bytes | list | tuple) and isinstance(times, int):
                    self._spend(len(items) * times)
        elif isinstance(sign, ast.Pow | ast.LShift) and isinstance(left, int) and isinstance(right, int):
            bits = right * (left.bit_length() - 1) if isinstance(sign, ast.Pow) else right
            if left and bits > MAX_INTEGER_BITS:
                raise _LimitError(f"an integer has over {MAX_INTEGER_BITS:,} bits")
        return _OPERATORS[type(sign)](left, right)

    def _method(self, owner: Any, name: str, arguments: list[Any]) -> Any:
        if type(owner) not in (str, list, tuple, set, dict):
            raise TypeError(f"{type(owner).__name__} has no method {name}")
        arguments = [list(given) if isinstance(given, GeneratorType) else given for given in arguments]
        if not (isinstance(owner, dict) and name == "get"):
            self._paid(owner)
        if name == "replace" and len(arguments) > 1:
            self._spend(owner.count(arguments[0]) * len(arguments[1]))
        elif name in ("join", "strip", "lstrip", "rstrip") and arguments and arguments[0]:
            self._spend(len(owner) * len(arguments[0]))
        elif name in ("issubset", "issuperset") and arguments:
            _set(arguments[0])
        result = getattr(owner, name)(*arguments)
        return list(result) if name in ("keys", "values", "items") else result

    def _scopes(self, loops: list[ast.comprehension], values: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
        if not loops:
            yield values
            return
        for item in self.value(loops[0].iter, values):
            inner = {**values, **_bound(loops[0].target, item)}
            self._spend(len(inner))
            if all(self.value(condition, inner) for condition in loops[0].ifs):
                yield from self._scopes(loops[1:], inner)

    def _comprehension(self, node: Any, values: Mapping[str, Any]) -> Any:
        element = ast.Tuple([node.key, node.value]) if isinstance(node, ast.DictComp) else node.elt
        items = (self._operand(element, scope) for scope in self._scopes(node.generators, values))
        if isinstance(node, ast.GeneratorExp):
            return items
        if isinstance(node, ast.DictComp):
            return _dict(list(items))
        return _set(items) if isinstance(node, ast.SetComp) else list(items)

    def value(self, node: ast.expr, values: Mapping[str, Any]) -> Any:
        self._spend(1)
        match node:
            case ast.Name(id=name):
                return CONSTANTS[name] if name in CONSTANTS else values[name]
            case ast.Constant(value=constant):
                return constant
            case ast.Compare():
                left = self._operand(node.left, values)
                for sign, other in zip(node.ops, node.comparators, strict=True):
                    right = self.value(other, values)
                    is_instant = type(left) is int and isinstance(right, range)
                    if not _OPERATORS[type(sign)](left, right if is_instant else self._paid(right)):
                        return False
                    left = right
                return True
            case ast.BoolOp():
                for part in node.values:
                    if bool(result := self.value(part, values)) == isinstance(node.op, ast.Or):
                        break
                return result
            case ast.BinOp():
                return self._arithmetic(node.op, self._operand(node.left, values), self._operand(node.right, values))
            case ast.UnaryOp():
                return _OPERATORS[type(node.op)](self.value(node.operand, values))
            case ast.IfExp():
                return self.value(node.body if self.value(node.test, values) else node.orelse, values)
            case ast.Subscript(slice=ast.Slice(lower=lower, upper=upper, step=step)):
                bounds = (bound and self._operand(bound, values) for bound in (lower, upper, step))
                return self._paid(self.value(node.value, values)[slice(*bounds)])
            case ast.Subscript():
                return self.value(node.value, values)[self._operand(node.slice, values)]
            case ast.Call(func=ast.Name(id="len"), args=[argument], keywords=[]):
                return len(self.value(argument, values))
            case ast.Call(func=ast.Name(id=name)):
                keywords = {str(keyword.arg): self._operand(keyword.value, values) for keyword in node.keywords}
                return _FUNCTIONS[name](*[self._operand(argument, values) for argument in node.args], **keywords)
            case ast.Call(func=ast.Attribute(value=owner, attr=name)):
                arguments = [self._operand(argument, values) for argument in node.args]
                return self._method(self.value(owner, values), name, arguments)
            case ast.List(elts=parts) | ast.Tuple(elts=parts) | ast.Set(elts=parts):
                items = [self._operand(part, values) for part in parts]
                return items if isinstance(node, ast.List) else _set(items) if isinstance(node, ast.Set) else (*items,)
            case ast.Dict():
                pairs = zip(node.keys, node.values, strict=True)
                return _dict([(self._operand(key, values), self._operand(item, values)) for key, item in pairs if key])
        return self._comprehension(node, values)


class Expression:
    """A Python expression that is checked once, and can then be evaluated many times and from any thread.

    Args:
        text: The expression. It may use `true`, `false` and `null` too.
        place: Where the text came from, such as `--require`. Errors name it.

    Attributes:
        names: The names of the values that it needs.

    Raises:
        SagkitError: The text is not one expression, is too long or too deep, or has syntax that is not allowed.
    """

    def __init__(self, text: str, place: str) -> None:
        self._where = f"{place}: {text[:200]!r}"
        try:
            if len(text) > MAX_CHARACTERS:
                raise ValueError(f"it is over {MAX_CHARACTERS:,} characters long")
            match parse_python(text.strip()).body:
                case [ast.Expr(value=tree)]:
                    self._tree, self.names = tree, frozenset(_free_names(tree))
                case _:
                    raise ValueError("it is not one Python expression")
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise SagkitError(f"{self._where} cannot be used: {getattr(error, 'msg', error)}.") from None

    def __call__(self, values: Mapping[str, Any]) -> Any:
        """The expression's value. Any failure, such as a bad index or too much work, raises `SagkitError`."""
        if missing := [name for name in self.names if name not in values]:
            raise SagkitError(f"{self._where} uses {min(missing)}, which has no value.")
        try:
            result = _Evaluation().value(self._tree, {name: values[name] for name in self.names})
            return list(result) if isinstance(result, GeneratorType) else result
        except _LimitError as error:
            raise SagkitError(f"{self._where} was stopped: {error}.") from None
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise SagkitError(f"{self._where} failed with {type(error).__name__}: {str(error)[:200]}.") from None
