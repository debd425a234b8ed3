"""The C++ code that registers a unit's functions and variables with the harness, each in its own scope."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from rapidfuzz.fuzz import ratio

from sagkit.execution.differential.calls.cpp.declarations import Declaration, declarations, is_function, text_of
from sagkit.execution.differential.calls.cpp.reflection import Edit, Method, Reflection, bare
from sagkit.execution.differential.calls.units import Callee, Unit
from sagkit.languages.outline import Declared, Scope, heading_of, innermost, source_tree
from sagkit.languages.syntax import descendants

# A template's parameter is `int`, unless its name asks for something else.
_TEMPLATE_ARGUMENTS = {
    "(?i)string|^str": "::std::string",
    "(?i)^char|char(_?t(ype)?)?$": "char",
    "(?i)container|range|vec|seq|collection": "::std::vector<signed>",
    "": "signed",
}
_TEMPLATE_NUMBER = "3"
_END_NAME = re.compile(r"(?i)(\w+_)?(end|limit|last|stop)(_?ptr)?")
_TESTS = ("==", "!=", "&&", "||", "!")


def _template_arguments(lists: Sequence[Any], aliases: dict[str, str]) -> str:
    """The arguments for the last list, such as `<T, N>`. `aliases` gets the definition of each name in any list."""
    given: list[str] = []
    for parameters in lists:
        given = []
        for node in (child for child in parameters.named_children if child.type != "comment"):
            default = node.child_by_field_name("default_type") or node.child_by_field_name("default_value")
            names = [child for child in node.named_children if child != default and "type_param" in node.type]
            if name := text_of(names[0]) if names else "":
                value = next(own for pattern, own in _TEMPLATE_ARGUMENTS.items() if re.search(pattern, name))
                aliases[name] = f"using {name} = {text_of(default) if default else value};"
            elif (declarator := node.child_by_field_name("declarator")) and (name := text_of(declarator).strip(". ")):
                kind, value = (
                    text_of(node.child_by_field_name("type")),
                    text_of(default) if default else _TEMPLATE_NUMBER,
                )
                aliases |= {name: f"constexpr {kind} {name} = {value};"} if name.isidentifier() else {}
            given += [name] if name and not default else []
    return f"<{', '.join(given)}>" if lists else ""


def _mentions(node: Any, name: str) -> Iterator[Any]:
    return (part for part in descendants(node) if part.type == "identifier" and part.text == name.encode())


def _use_of(parameter: Declared, before: Sequence[Declared], function: Any) -> str:
    """Whether a pointer is to one value or to an array, as far as the function shows. See `Use` in the harness."""
    if "[" in parameter.type:
        return "INDEXED"
    if _END_NAME.fullmatch(parameter.name) and any(other.type == parameter.type for other in before):
        return "END"
    uses = set()
    for node in _mentions(function.child_by_field_name("body"), parameter.name):
        parent, operator = node.parent, node.parent.child_by_field_name("operator")
        sign = operator.type if operator else ""
        if sign in _TESTS or parent.type in ("condition_clause", "conditional_expression"):
            uses.add("TESTED")
        elif parent.type == "field_expression" or (parent.type == "pointer_expression" and sign == "*"):
            uses.add("DEREFERENCED")
        elif parent.type == "subscript_expression" or sign not in ("", "=", "&"):
            uses.add("INDEXED")
    return "INDEXED" if "INDEXED" in uses else max(uses) if "DEREFERENCED" in uses else "PASSED"


def _parameter(parameters: Sequence[Declared], at: int, function: Any) -> str:
    declared = re.sub(r"//.*|/\*.*?\*/|\.\.\.|\bregister\b", "", parameters[at].type)
    # The first bound of an array may be another parameter.
    declared = re.sub(r"^([^[(<]*)\[[^[\]]*]", r"\1[]", re.sub(r"\bauto\b", "signed", declared))
    return (
        f"::sagkit::Parameter<void({declared}), ::sagkit::Use::IS_{_use_of(parameters[at], parameters[:at], function)}>"
    )


def _scopes(
    own: Declaration, owners: Sequence[str], known: Sequence[Reflection], aliases: dict[str, str]
) -> list[Scope]:
    """The function's classes, and any namespaces that qualify its name. Each name includes those before it."""
    scopes = []
    for outer in own.classes:
        arguments = _template_arguments(outer.templates, aliases)
        scopes.append(Scope(outer.name + arguments * ("<" not in outer.name), True))
    scopes += [Scope(owner, any(bare(owner) in file.classes for file in known)) for owner in owners]
    names = accumulate((scope.name for scope in scopes), "{}::{}".format)
    return [scope._replace(name=name) for scope, name in zip(scopes, names, strict=True)]


def _called(own: Declaration, owner: Scope, known: Sequence[Reflection], aliases: dict[str, str]) -> tuple[str, bool]:
    """The expression before the arguments, and whether it needs a receiver. Brackets turn off ADL."""
    (*owners, name), parameters = heading_of(own.node)
    arguments, types = _template_arguments(own.templates, aliases), [parameter.type for parameter in parameters]
    overloads = [method for file in known for method in file.methods.get((bare(owner.name), name), ())]
    declared = max(
        overloads,
        key=lambda method: (len(method.types) == len(types), ratio(" ".join(method.types), " ".join(types))),
        default=Method(types, own.has("static")),
    )
    if owner.is_class and name == bare(owner.name):
        return "::sagkit::Concrete<sagkit_owner>", False
    if b"friend" in own.whole.text.partition(b"(")[0].split():
        return name, False
    name += arguments * (len(own.templates) > sum("<" in piece for piece in owners) and name.isidentifier())
    if not owner.is_class or declared.is_static:
        return f"({owner.name}::{name})" if owner.name else f"({name})", False
    qualifiers = text_of(innermost(own.node, "function_declarator")).rpartition(")")[2]
    receiver = "const " * ("const" in qualifiers) + "sagkit_owner" + ("&&" if "&&" in qualifiers else "&")
    return f"static_cast<{receiver}>(*static_cast<sagkit_owner*>(sagkit_self)).{name}", True


def _call(number: int, unit: int, callee: Callee, own: Declaration, known: Sequence[Reflection]) -> str:
    """An object of the harness's `Callee`. It is made in classes that are derived from the function's own."""
    aliases, ((*owners, _), parameters) = dict[str, str](), heading_of(own.node)
    scopes = _scopes(own, owners, known, aliases)
    owner = scopes[-1] if scopes else Scope("", False)
    called, has_receiver = _called(own, owner, known, aliases)
    bases, places = [f": {scope.name}" for scope in scopes if scope.is_class] or [""], range(callee.arity)
    inside = "::".join(f"sagkit_scope_{depth}" for depth in range(len(bases)))
    given = ", ".join(f"sagkit_type_{at}::passed_from(sagkit_given[{at}])" for at in places)
    pieces = [
        f"namespace sagkit_{number} {{",
        *aliases.values(),
        *(f"using namespace {scope.name};" for scope in scopes if not scope.is_class),
        f"using sagkit_owner = {owner.name};" * owner.is_class,
        *(f"struct sagkit_scope_{depth} {base} {{" for depth, base in enumerate(bases)),
        *(f"using sagkit_type_{at} = {_parameter(parameters, at, own.node)};" for at in places),
        "static constexpr const ::sagkit::Type* sagkit_types[] = {",
        *(f"sagkit_type_{at}::described_type," for at in places),
        "nullptr}; static void sagkit_call(void* sagkit_self, void** sagkit_given) {",
        f"::sagkit::soil_stack(); {called}({given}), ::sagkit::Result(); }}",
        "};" * len(bases),
        f"::sagkit::Callee sagkit_callee({number}, {unit},",
        "&::sagkit::type_of<sagkit_owner>," if has_receiver else "nullptr,",
        f"{inside}::sagkit_types, {inside}::sagkit_call); }}",
    ]
    return " ".join(pieces)


def _variables(own: Declaration, values: set[str]) -> Iterator[str]:
    """The variables that a declaration defines. The parser takes `vector<int> v(n)` for a function."""
    is_field = own.node.type == "field_declaration" and own.has("static") and own.has("inline")
    is_template = any(outer.templates for outer in (*own.classes, own))
    if not (is_field if own.classes else own.node.type == "declaration") or is_template or own.node.has_error:
        return
    for declarator in (
        () if own.has("extern") or own.has("constexpr") else own.node.children_by_field_name("declarator")
    ):
        listed = innermost(declarator, "function_declarator").child_by_field_name("parameters")
        if not is_function(declarator) or (listed.named_children and text_of(listed.named_children[0]) in values):
            yield "::".join([*(outer.name for outer in own.classes), text_of(innermost(declarator))])


def _placed(own: Declaration, code: str, label: str) -> Edit:
    """Another translation unit may include the file, and must not define this again."""
    code = own.guarded(f'#line 1 "{label}"\nextern "C++" {{ {code} }}')
    return Edit(own.end_of_block, f"\n#ifdef SAGKIT_CALLS\n{code}\n#endif\n")


def call_edits(unit: Unit, known: Sequence[Reflection]) -> Iterator[Edit]:
    """The edits that register the unit's callees. `known` describes the unit and its headers."""
    found, key = declarations(source_tree(unit.code, "cpp"), unit.code.encode()), min(unit.callees)
    functions = {own.whole.start_byte: own for own in found if own.node.type == "function_definition"}
    for number, callee in unit.callees.items():
        if own := functions.get(callee.function.span[0]):
            yield _placed(own, _call(number, key, callee, own, known), f"call_{number}")


def global_edits(unit: Unit) -> Iterator[Edit]:
    found, key = declarations(source_tree(unit.code, "cpp"), unit.code.encode()), min(unit.callees)
    values = set(re.findall(r"#\s*define\s+(\w+)[ \t]+\(?\d", unit.code))
    for own in found:
        for name in _variables(own, values):
            values.add(name)
            visit = (
                f'[](::sagkit::Visit sagkit_visit) {{ ::sagkit::visit_global(sagkit_visit, "{bare(name)}", {name}); }}'
            )
            variable = f"sagkit_global_{own.node.start_byte}_{len(values)}"
            yield _placed(own, f"static ::sagkit::Global {variable}({key}, {visit});", "globals")
