"""Whether an SPDX licence expression, such as `MIT OR GPL-2.0-only`, lets code be used under some given licences."""

import re
from collections.abc import Collection

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from sagkit.languages.expressions import Expression

# Licences that ask for credit at most. None makes derived work share its terms, or limits its use.
PERMISSIVE = """
0BSD Apache-1.1 Apache-2.0 BlueOak-1.0.0 BSD-1-Clause BSD-2-Clause BSD-2-Clause-Patent BSD-3-Clause BSD-3-Clause-Clear
BSL-1.0 CC-BY-3.0 CC-BY-4.0 CC0-1.0 HPND ISC MIT MIT-0 MIT-CMU NCSA PostgreSQL PSF-2.0 Python-2.0 Unicode-3.0 Unlicense
UPL-1.0 WTFPL X11 Zlib
"""
# An exception only adds permissions.
_EXCEPTION = re.compile(r" WITH [^\s()]+")
_VERSIONS = re.compile(r"-only$|-or-later$|\+$")
_WORD = re.compile(r"[^\s()]+")


def canonical_licence(text: str) -> str | None:
    """The expression in SPDX's spelling, or None if it is not one."""
    try:
        return canonicalize_license_expression(text)
    except InvalidLicenseExpression:
        return None


def is_allowed(expression: str, allowed: Collection[str]) -> bool:
    """Whether the `allowed` ids satisfy a canonical `expression`. `GPL-3.0` is also its `-only` and `-or-later`."""
    families = {_VERSIONS.sub("", licence).lower() for licence in allowed}

    def in_python(word: re.Match[str]) -> str:
        return word[0].lower() if word[0] in ("AND", "OR") else str(_VERSIONS.sub("", word[0]).lower() in families)

    return bool(Expression(_WORD.sub(in_python, _EXCEPTION.sub("", expression)), "A licence")({}))
