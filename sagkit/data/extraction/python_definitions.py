"""The definitions of a Python file, from the interpreter's own parser and symbol tables."""

import ast
import re
import symtable
from collections.abc import Iterable, Iterator
from functools import partial

from sagkit.data.extraction import definitions as reasons
from sagkit.data.extraction.definitions import Definition, LeftOutError, Module, Reference
from sagkit.languages.outline import CLASS, DECLARATION, FUNCTION, IMPORT, Declared
from sagkit.languages.syntax import parse_python, parsing

# The first item of the path of a reference that is an import inside a block. The second is its module.
IMPORTS = "import"
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_READS_INPUT = re.compile(r"(?<![\w.])(input|open)\(|\bsys\.(argv|stdin)\b|\b__file__\b|\.parse_args\(")
_PLAIN_BASES = re.compile(r"(\w+\.)?(object|ABC|NamedTuple|Generic\[.*|\w*(Error|Exception|Warning))")


def global_names(code: str) -> set[str]:
    """The names that code reads from its module. Annotations count, as they are evaluated."""
    with parsing():
        pending, names = [top := symtable.symtable(code, "<code>", "exec")], set[str]()
    for table in pending:
        pending += table.get_children()
        for symbol in table.get_symbols():
            is_global = table is top or (symbol.is_global() and not symbol.is_local())
            if (symbol.is_referenced() and is_global) or symbol.is_declared_global():
                names.add(symbol.get_name())
    return names


def _references(definition: Definition, nodes: list[ast.AST]) -> Iterator[Reference]:
    code = f"{definition.text} ..." if definition.kind == CLASS else definition.text
    try:
        names = global_names(f"if 1:\n{code}" if code[:1].isspace() else code)
    except SyntaxError:
        raise LeftOutError(reasons.UNPARSED) from None
    attributes = set()
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        if isinstance(node, ast.Attribute):
            attributes.add(node.attr)
        elif isinstance(node, ast.Import):
            yield from (Reference((IMPORTS, alias.name)) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield Reference((IMPORTS, "." * node.level + (node.module or "")))
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name) and definition.kind == DECLARATION:
            names.add(node.target.id)
        elif isinstance(node, ast.arg | ast.AnnAssign | _Function):
            annotation = node.returns if isinstance(node, _Function) else node.annotation
            for text in re.findall(r"'([\w.\[\], |]+)'", ast.unparse(annotation)) if annotation else ():
                yield from (Reference((word,), is_optional=True) for word in re.findall(r"\w+", text))
    yield from (Reference((name,)) for name in sorted(names))
    yield Reference(tuple(attributes), on_object=True)


def _base_name(node: ast.AST) -> list[str]:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return [node.id] if isinstance(node, ast.Name) else []


def _bound(node: ast.AST) -> Iterator[str]:
    """The names that a statement binds, or whose values it changes, as `TABLE.append(1)` does."""
    if isinstance(node, _Function | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.alias):
        yield (node.asname or node.name).partition(".")[0]
    elif isinstance(getattr(node, "ctx", None), ast.Store) and not isinstance(node, ast.Tuple | ast.List | ast.Starred):
        yield from _base_name(node)
    elif isinstance(node, ast.Expr):
        if isinstance(node.value, ast.Call) and isinstance(node.value.func, ast.Attribute):
            yield from _base_name(node.value.func)
    elif not isinstance(node, ast.expr) or isinstance(node, ast.Tuple | ast.List | ast.Starred):
        for child in ast.iter_child_nodes(node):
            yield from _bound(child)


def _skip_reason(node: _Function, body: list[ast.stmt], decorators: str) -> str:
    if re.fullmatch(r"main|__\w+__", node.name) or re.search(r"property|\.(setter|deleter|register)\b", decorators):
        return reasons.SPECIAL
    if re.search(r"pytest|fixture", decorators) or re.fullmatch(r"_?tests?(_.*|\d*)", node.name):
        return reasons.TEST
    is_empty = all(
        isinstance(own, ast.Pass | ast.Raise) or (isinstance(own, ast.Expr) and isinstance(own.value, ast.Constant))
        for own in body
    )
    return reasons.EMPTY * is_empty


class _Reader:
    def __init__(self, module: Module) -> None:
        self._module, self._source, self._starts = module, module.text.encode(), [0]
        for line in self._source.splitlines(keepends=True):
            self._starts.append(self._starts[-1] + len(line))

    def _start(self, node: ast.stmt) -> int:
        """Where a statement starts, with its decorators."""
        if decorators := getattr(node, "decorator_list", None):
            return self._source.rfind(b"@", 0, self._starts[decorators[0].lineno - 1] + decorators[0].col_offset)
        return self._starts[node.lineno - 1] + node.col_offset

    def _end(self, node: ast.stmt) -> int:
        return self._starts[(node.end_lineno or node.lineno) - 1] + (node.end_col_offset or 0)

    def _heading(self, node: _Function | ast.ClassDef) -> str:
        text = self._source[self._start(node) : self._start(node.body[0])].decode()
        return re.sub(r":(\s*#[^\n]*)*\s*\Z", ":", text)

    def _function(self, node: _Function, own: Definition, indent: str) -> None:
        own.kind, own.doc, own.documented_text = FUNCTION, ast.get_docstring(node) or "", own.text
        own.signature = indent + self._heading(node)
        own.parameters = tuple(Declared(argument.arg, "", False) for argument in node.args.args)
        body = node.body[ast.get_docstring(node) is not None :]
        if len(body) < len(node.body):
            rest = self._source[self._end(node.body[0]) : self._end(node)].decode()
            rest = re.sub(r"\A[ \t]*(#.*)?\s*\n", "\n", rest).removeprefix(";")
            own.text = own.signature + (rest if body else " ...")
        decorators = " ".join(map(ast.unparse, node.decorator_list))
        own.skip_reason = _skip_reason(node, body, decorators)
        own.is_essential = bool(re.fullmatch(r"__\w+__|_missing_", node.name))
        if re.search(r"\boverload\b", decorators):
            own.names, own.is_essential = (), False

    def _class(self, node: ast.ClassDef, own: Definition, indent: str) -> None:
        own.kind, own.text = CLASS, indent + self._heading(node)
        own.find_references = partial(_references, own, [*node.bases, *node.decorator_list, *node.keywords])
        body = node.body[ast.get_docstring(node) is not None :]
        own.members = list(self.definitions((item for item in body if not isinstance(item, ast.Pass)), own))
        # A library's base class, or a look-up by name, may call any method.
        local = {other.name for other in self._classes}
        bases = [ast.unparse(base) for base in node.bases]
        is_open = any(base not in local and not _PLAIN_BASES.fullmatch(base) for base in bases)
        is_open |= any("getattr(self" in member.text for member in own.members)
        is_abstract = any("abstractmethod" in member.signature for member in own.members)
        for member in own.members:
            member.needs_class = True
            member.is_essential |= member.kind == DECLARATION or (is_open and bool(member.names))
            if is_abstract and not re.search(r"@(static|class)method", member.signature):
                member.skip_reason = member.skip_reason or reasons.ABSTRACT
            member.is_essential |= "abstractmethod" in member.signature

    def definitions(self, body: Iterable[ast.stmt], parent: Definition | None) -> Iterator[Definition]:
        for node in body:
            test = ast.unparse(node.test) if isinstance(node, ast.If) else ""
            if isinstance(node, ast.If) and test.endswith("TYPE_CHECKING"):
                imports = (own for own in node.body if isinstance(own, ast.Import | ast.ImportFrom))
                yield from self.definitions(imports, parent)
            elif not test.startswith("__name__ =="):
                yield self._definition(node, parent)

    def _definition(self, node: ast.stmt, parent: Definition | None) -> Definition:
        start = self._start(node)
        before = self._source[self._starts[node.lineno - 1] :][: node.col_offset].decode() if parent else ""
        indent = re.sub(r"\S", " ", before)
        text = indent + self._source[start : self._end(node)].decode()
        own = Definition(
            self._module, parent, DECLARATION, text, node.lineno, start, tuple(dict.fromkeys(_bound(node)))
        )
        own.find_references = partial(_references, own, [node])
        if isinstance(node, _Function):
            self._function(node, own, indent)
        elif isinstance(node, ast.ClassDef):
            self._class(node, own, indent)
        elif isinstance(node, ast.Import | ast.ImportFrom) and not parent:
            own.kind = IMPORT
        elif _READS_INPUT.search(text):
            own.fault = reasons.READS_INPUT
        return own

    def read(self) -> list[Definition]:
        body = parse_python(self._module.text).body
        self._classes = [node for node in body if isinstance(node, ast.ClassDef)]
        return list(self.definitions(body, None))


def python_definitions(module: Module) -> list[Definition] | None:
    """A function that a later one of its name replaces defines nothing."""
    try:
        found = _Reader(module).read()
    except (SyntaxError, ValueError, MemoryError):
        return None
    for scope in (found, *(own.members for own in found)):
        last = {own.name: own for own in scope if own.kind == FUNCTION and "@" not in own.signature}
        for own in scope:
            if own.kind == FUNCTION and last.get(own.name, own).offset > own.offset:
                own.names, own.skip_reason = (), reasons.CONDITIONAL
    return found
