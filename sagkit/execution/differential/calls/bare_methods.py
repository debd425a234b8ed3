"""Making a file that compiles out of bare methods."""

import re

from sagkit.languages.outline import CLASS, FUNCTION, IMPORT, NAMESPACE, outline

WRAPPER = "SagkitUnit"


def as_file(code: str, language: str) -> str:
    """Wrap bare Java or C# methods in a class, without changing their line numbers."""
    if language not in ("java", "csharp"):
        return code
    # Mono's compiler has no namespace without braces.
    code, opened = re.subn(r"^(namespace\s+[\w.]+)\s*;", r"\1 {", code, flags=re.MULTILINE)
    parts = outline(code := code + "\n}" * opened, language)
    if {CLASS, NAMESPACE} & {part.kind for part in parts} and FUNCTION not in (part.kind for part in parts):
        return code
    imports = [part.text for part in parts if part.kind == IMPORT]
    start = code.index(imports[-1]) + len(imports[-1]) if imports else 0
    return f"{code[:start]}class {WRAPPER} {{ {code[start:]}\n}}"
