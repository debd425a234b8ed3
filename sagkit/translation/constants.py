"""The value of a simple constant expression, as its own language computes it. Nothing is run."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from sagkit.languages.syntax import parse_python, python_literal
from sagkit.languages.tokens import token_texts

_OPERATORS: Mapping[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.LShift: lambda value, bits: value << range(64)[abs(bits)],
    ast.RShift: operator.rshift,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.USub: operator.neg,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: lambda base, power: base**power if abs(base) < 2**64 and abs(power) <= 64 else math.inf,
}
_SPELLINGS = {"true": "True", "false": "False", "null": "None", "nullptr": "None", "NULL": "None", "{": "[", "}": "]"}
_LIBRARY = {
    **dict.fromkeys(["INT_MAX", "Integer.MAX_VALUE", "int.MaxValue"], 2**31 - 1),
    **dict.fromkeys(["INT_MIN", "Integer.MIN_VALUE", "int.MinValue"], -(2**31)),
    **dict.fromkeys(["LLONG_MAX", "Long.MAX_VALUE", "long.MaxValue"], 2**63 - 1),
    **dict.fromkeys(["M_PI", "Math.PI", "math.pi"], math.pi),
}
# The escapes that mean the same in all four languages.
_PLAIN_TEXT = re.compile(r"""(["'])(?:[^\\"']|\\[ntr\\"']|\\0(?!\d)|(?!\1)["'])*\1""")
_INTEGER = re.compile(r"(0[xX][\da-fA-F]+|0[bB][01]+|\d+)([uUlL]*)")


def _in_python(token: str, language: str) -> str:
    """Raises ValueError for a literal that Python might read differently."""
    if token[-1] in "\"'":
        if not _PLAIN_TEXT.fullmatch(token):
            raise ValueError(token)
        return token
    if not re.match(r"\.?\d", token):
        return _SPELLINGS.get(token, token)
    if not (match := _INTEGER.fullmatch(digits := re.sub("['_]", "", token))):
        return repr(float(digits.rstrip("fFdDlL")))
    is_octal = re.fullmatch(r"0\d+", match[1]) and language != "csharp"
    number = int(match[1], 8 if is_octal else 10 if match[1].isdigit() else 0)
    if number >= 2**31 and not (match[2] or match[1].isdigit()):
        raise ValueError(token)  # Java takes it for a negative number.
    return f"{'unsigned' if 'u' in match[2].lower() else 'long'}({number})" if match[2] else str(number)


def _integers(operation: ast.expr) -> range:
    """The results that surely do not wrap round, given the suffixes of the operands' literals."""
    is_shift = isinstance(operation, ast.BinOp) and isinstance(operation.op, ast.LShift)
    code = ast.unparse(vars(operation)["left"] if is_shift else operation)
    bits = 63 if "long(" in code else 31
    return range(0 if "unsigned(" in code else -(2**bits), 2**bits)


def _evaluated(node: ast.expr, known: Mapping[str, Any], is_c: bool) -> Any:
    """Raises ValueError for arithmetic that might wrap round."""
    match node:
        case ast.Constant():
            return python_literal(node)
        case ast.Call(func=ast.Name(id="long" | "unsigned"), args=[ast.Constant(value=int(number))]):
            return number
        case ast.Name() | ast.Attribute():
            return _LIBRARY[name] if (name := ast.unparse(node)) in _LIBRARY else known[name]
        case ast.List() | ast.Tuple() if not is_c or isinstance(node, ast.List):
            return [_evaluated(item, known, is_c) for item in node.elts]
        case ast.UnaryOp(operand=first) | ast.BinOp(left=first):
            operands = [first, node.right] if isinstance(node, ast.BinOp) else [first]
            values = [_evaluated(operand, known, is_c) for operand in operands]
            if not all(type(value) in (int, float) for value in values):
                raise ValueError(node)
            result = _OPERATORS[type(node.op)](*values)
            if isinstance(node.op, ast.Div) and is_c and float not in map(type, values):
                result = abs(values[0]) // abs(values[1]) * (-1 if result < 0 else 1)
            if result in _integers(node) if isinstance(result, int) and is_c else math.isfinite(result):
                return result
    raise ValueError(node)


def value_of(code: str, language: str, known: Mapping[str, Any]) -> Any:
    """The number, text, boolean, None or list that `code` gives. Raises ValueError unless that is certain."""
    tokens = [token for token in token_texts(code, language) if not token.startswith(("//", "/*", "#"))]
    try:
        text = code if language == "python" else "".join(_in_python(token, language) for token in tokens)
        [statement] = parse_python(text).body
        return _evaluated(vars(statement)["value"], known, language != "python")
    except (SyntaxError, LookupError, TypeError, ArithmeticError, RecursionError, MemoryError) as error:
        raise ValueError(code) from error
