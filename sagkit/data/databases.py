"""Finding the SQLite database that a row names."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sagkit.data.columns import folded

# The second is Spider's and BIRD's.
DATABASE_COLUMNS = ("database", "db_id")


def with_database(row: Mapping[str, Any], folder: str | Path | None) -> dict[str, Any]:
    """`row`, with the whole path of its `database` if that is a file in `folder` or in the present one."""
    names = (
        value for key, value in row.items() if folded(key) in DATABASE_COLUMNS and value and isinstance(value, str)
    )
    if (name := next(names, None)) is None:
        return dict(row)
    forms = (name, f"{name}.sqlite", f"{name}.db", f"{name}/{name}.sqlite", f"database/{name}/{name}.sqlite")
    paths = (Path(top, form) for top in (folder or "", "") for form in forms)
    found = next(filter(os.path.isfile, paths), None)
    others = {key: value for key, value in row.items() if folded(key) != "database"}
    return others | {"database": str(found.resolve()) if found else name}
