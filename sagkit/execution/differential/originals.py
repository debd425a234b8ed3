"""A source function under test: its neighbours in its file, its types, and the inputs that it may be given."""

import math
import random
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from sagkit.execution.differential.calls.context import Context
from sagkit.execution.differential.calls.protocol import Call, Signature
from sagkit.execution.differential.calls.units import Callee
from sagkit.execution.differential.calls.value_types import (
    Kind,
    TypeMismatchError,
    ValueType,
    from_python,
    to_python,
    type_of,
)
from sagkit.execution.differential.inputs.constants import Constants, code_in_reach, constants_of
from sagkit.execution.differential.inputs.generator import InputGenerator
from sagkit.execution.differential.inputs.parameters import python_parameters
from sagkit.execution.differential.inputs.search import Search
from sagkit.execution.differential.inputs.specification import example_calls, precondition_of
from sagkit.execution.differential.pairing import given_names, is_callable, is_constructor, is_method
from sagkit.languages.outline import DECLARATION, FUNCTION, Part, functions_of, parts_of

_MAX_PEERS, _CALLS_PER_OBJECT = 5, 10
_CONSTANT = re.compile(
    r"[^=(]*\b(const|constexpr|typedef|using|enum|static\s+(final|readonly)\s+(\w+ |String))|#|[^=]*\("
)
_ASSIGNS = re.compile(r"[^=!<>]=[^=]|\+\+|--|\b(push|add|insert|put|append|emplace|set)", re.IGNORECASE)


class Original(NamedTuple):
    """A `function` of `code`, to be recorded. For Python, `type_hints` pair parameters with declarations of them."""

    code: str
    function: Part
    type_hints: tuple[tuple[str, str], ...] = ()
    context: Context = Context()
    examples: tuple[str, ...] = ()  # Calls in Python's syntax. Those of other functions are ignored.
    preconditions: tuple[str, ...] = ()  # Python expressions. Those that name other parameters are ignored.
    keeps_defaults: bool = False  # Whether parameters that have defaults are given no inputs.

    @property
    def called(self) -> Part:
        """The function with the parameters that get inputs as its required ones. A default of unknown type is kept."""
        hinted, parameters = dict(self.type_hints), list(self.function.parameters)
        literal = re.findall(r"(\w+) *= *(?:-?\d|True|False|['\"])", self.function.text.partition("):")[0])
        for at, own in enumerate(parameters):
            if own.is_optional and (self.keeps_defaults or not (own.type or own.name in hinted or own.name in literal)):
                break
            parameters[at] = own._replace(is_optional=False)
        return self.function._replace(parameters=tuple(parameters))

    @property
    def names(self) -> list[str]:
        return given_names(self.called)

    def callee(self, function: Part) -> Callee:
        return Callee(self.code, function, len(given_names(function)), self.context)


def with_declared_defaults(function: Part, code: str) -> Part:
    """C++ gives a function's defaults in its declaration, which is somewhere in `code`, and not in its definition."""
    lists = re.findall(rf"\b{re.escape(function.name)}\s*\(([^;{{}}]*=[^;{{}}]*)\)[\w\s]*;", code)
    declared = (
        own for text in lists for other in functions_of(f"void f({text}) {{}}", "cpp") if (own := other.parameters)
    )
    for parameters in declared:
        if [own.type.split() for own in parameters] == [own.type.split() for own in function.parameters]:
            pairs = zip(function.parameters, parameters, strict=True)
            return function._replace(
                parameters=tuple(own._replace(is_optional=other.is_optional) for own, other in pairs)
            )
    return function


def constants_in_reach(function: Part, code: str, language: str) -> Constants:
    return constants_of(code_in_reach(function, parts_of(code, language)), language)


def peers_of(original: Original, language: str) -> list[Part]:
    """A few functions that may set state which this one reads: methods of its class, or users of the same globals."""
    function, parts = original.function, parts_of(original.code, language)
    if is_constructor(function):
        return []
    has_object, declarations = is_method(function, language), [part for part in parts if part.kind == DECLARATION]
    if not has_object and language != "python":  # It cannot use an object's fields.
        declarations = [
            part for part in declarations if "static" in part.text or not any(own.is_class for own in part.scopes)
        ]
    declared = (part.text for part in declarations if not _CONSTANT.match(part.text))
    variables = set(re.findall(r"(\w+)\s*(?:\[[^\]]*]\s*)*[=;,:]", "\n".join(declared)))
    words = set(re.findall(r"\w+", function.text))
    scores = {}
    for other in parts if has_object or words & variables else ():
        if (
            other.kind == FUNCTION
            and other.scopes == function.scopes
            and other.span != function.span
            and is_callable(other)
        ):
            shared = words & set(re.findall(r"\w+", other.text))
            is_alike = is_method(other, language) == has_object and not is_constructor(other)
            if is_alike and (shared & variables or has_object) and _ASSIGNS.search(other.text):
                scores[other] = (
                    not other.text.startswith("private"),
                    bool(shared & variables),
                    bool(other.parameters),
                    len(shared),
                )
    return sorted(scores, key=scores.__getitem__, reverse=True)[:_MAX_PEERS]


def python_signature(original: Original, function: Part) -> Signature:
    """Types come from annotations and hints, then from the user's examples, then from how the code uses each name."""

    def parameters(own: Part) -> tuple[ValueType, ...]:
        hints = dict(original.type_hints) if own.span == original.function.span else {}
        types = python_parameters(own.text, names := given_names(own), hints)
        for arguments in example_calls(original.examples, own)[::-1]:
            for at, (parameter, value) in enumerate(zip(own.parameters[: len(names)], arguments, strict=False)):
                types[at] = types[at] if parameter.type or parameter.name in hints else type_of(value) or types[at]
        return tuple(types)

    if not is_method(function, "python"):
        return Signature(parameters(function))
    functions = functions_of(original.code, "python")
    makers = [other for other in functions if other.scopes == function.scopes and is_constructor(other)]
    needed = parameters(makers[-1]) if makers else ()
    return Signature(parameters(function), ValueType(Kind.OBJECT, needed, name=function.scopes[-1].name))


class InputSpace(NamedTuple):
    """The inputs of a function. `functions` are itself and then its peers, each with any signature that it has."""

    original: Original
    language: str
    functions: Sequence[Part]
    signatures: Sequence[Signature | None]
    constants: Constants
    seed: int

    def generators(self, rng: random.Random) -> list[InputGenerator | None]:
        receiver = self.signatures[0] and self.signatures[0].receiver
        return [
            InputGenerator(function, signature, self.constants, rng)
            if signature and signature.receiver == receiver
            else None
            for function, signature in zip(self.functions, self.signatures, strict=True)
        ]

    def rng(self, purpose: str = "") -> random.Random:
        return random.Random(f"{self.seed}:{purpose}:{self.original.names}")

    def search(self, rng: random.Random) -> Search:
        texts = self.original.preconditions
        tests = [precondition_of(texts, function) for function in self.functions]
        constructors = filter(is_constructor, functions_of(self.original.code, self.language)) if texts else ()
        makers = {(own.scopes[-1].name, len(own.parameters)): precondition_of(texts, own) for own in constructors}

        def is_allowed(call: Call) -> bool:
            calls = (*call.earlier, (0, call.arguments))
            if not (texts and all(tests[number](to_python(list(arguments))) for number, arguments in calls)):
                return not texts
            made = [value for value in (call.receiver, *call.arguments) if isinstance(value, dict) and "new" in value]
            checks = ((makers.get((value["new"].rpartition(":")[2], len(value["arguments"]))), value) for value in made)
            return all(test(to_python(value["arguments"])) for test, value in checks if test)

        return Search(self.generators(rng), is_allowed, rng)

    def examples(self) -> list[Call]:
        """The user's own calls. Raises `TypeMismatchError` if one does not fit the parameters' types."""
        own = self.generators(self.rng())[0]
        assert own
        given = (
            call for call in example_calls(self.original.examples, self.functions[0]) if len(call) == len(own.types)
        )
        return [Call(list(map(from_python, arguments, own.types)), own.call().receiver) for arguments in given]

    def on_shown_objects(self) -> list[Call]:
        """Random calls on the objects that the user's examples construct."""
        own, calls = self.generators(self.rng())[0], []
        assert own
        for maker in filter(is_constructor, functions_of(self.original.code, self.language)) if own.receiver else ():
            for arguments in (
                example_calls(self.original.examples, maker) if maker.scopes == self.functions[0].scopes else ()
            ):
                with suppress(TypeMismatchError):  # The harness may have chosen another constructor.
                    receiver = own.receiver and from_python(arguments, own.receiver)
                    calls += [own.call()._replace(receiver=receiver) for _ in range(_CALLS_PER_OBJECT)]
        return calls

    @property
    def size(self) -> float:
        """How many distinct inputs there are."""

        def count(own: ValueType) -> float:
            if own.kind in (Kind.TUPLE, Kind.OBJECT):
                return math.prod(map(count, own.parts))
            sizes = {Kind.BOOL: 2, Kind.ENUM: len(own.names)}
            return count(own.parts[0]) if own.kind is Kind.NULLABLE else sizes.get(own.kind, math.inf)

        own = self.signatures[0]
        assert own
        return math.prod(map(count, (*own.parameters, *filter(None, [own.receiver]))))
