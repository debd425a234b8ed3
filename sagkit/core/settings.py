"""Pydantic base classes for settings, with readable errors, and the parsing of `--set KEY=VALUE` overrides."""

import copy
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sagkit.core.errors import SagkitError, choices

Share = Annotated[float, Field(ge=0, le=1)]
# Unvalidated settings by name, as a recipe, `--set` or a caller gives them.
SettingValues = dict[str, Any]


def comma_list(given: Any) -> Any:
    """Split a text such as `--set filter.splits=train,test`. Any other value is left as it is."""
    return [part.strip() for part in given.split(",")] if isinstance(given, str) else given


class Settings(BaseModel):
    """The base class of a frozen group of settings. Declare each setting as an annotated pydantic field.

    Args:
        **values: The subclass's fields. Unknown keys, infinity and NaN are refused.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Validate `values`. The error names each bad setting as a user would type it."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise cls._explain(error, prefix) from None

    @classmethod
    def dotted_keys(cls, prefix: str) -> Iterator[str]:
        for name, field in cls.model_fields.items():
            if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
                yield from field.annotation.dotted_keys(f"{prefix}{name}.")
            else:
                yield prefix + name

    @classmethod
    def _explain(cls, error: ValidationError, prefix: str) -> SagkitError:
        problems = []
        for problem in error.errors():
            key = prefix + ".".join(part for part in problem["loc"] if isinstance(part, str))
            value, known = problem["input"], list(cls.dotted_keys(prefix))
            if problem["type"] == "extra_forbidden":
                if isinstance(value, Mapping) and value:
                    key = next(iter(flatten({key: value})))
                elsewhere = [name for name in known if name.endswith(f".{key}")]
                hint = choices(key, elsewhere or known) if known else "It takes no settings."
                problems.append(f"Unknown setting {key}. {hint}")
            elif problem["type"] == "missing":
                problems.append(f"The setting {key} is required.")
            elif problem["type"] == "model_type":
                members = [name for name in known if name.startswith(f"{key}.")]
                problems.append(f"{key} is a group of settings. Choose from: {', '.join(members)}.")
            else:
                problems.append(f"The setting {key} cannot be {value!r}. {problem['msg']}.")
        return SagkitError("\n".join(problems))


class Configured(Settings):
    """An object whose constructor takes its settings, and reports a bad one as `<name>.<key>`."""

    name: ClassVar[str]

    def __init__(self, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise self._explain(error, f"{self.name}.") from None

    # Pydantic then skips this constructor inside other settings, whose error has the whole key.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]


def parse_assignments(assignments: Iterable[str]) -> SettingValues:
    """Parse `KEY=VALUE` strings. Apart from lists and `none`, values stay strings for pydantic to convert."""
    values: SettingValues = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise SagkitError(f"--set takes KEY=VALUE, not {assignment!r}.")
        try:
            values[key] = json.loads(text) if text.startswith("[") else text
        except (ValueError, RecursionError):
            raise SagkitError(f"--set {key}: write a list as [0.3, 0.5].") from None
        if text.lower() in ("none", "null"):
            values[key] = None
    return values


def setting_text(value: object) -> str:
    """Spell a value as `--set` takes it."""
    return value if isinstance(value, str) else "none" if value is None else json.dumps(value)


def flatten(values: Mapping[str, Any]) -> SettingValues:
    """Turn nested settings into one dict with dotted keys."""
    flat: SettingValues = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{inner}": leaf for inner, leaf in flatten(value).items()}
        else:
            flat[key] = value
    return flat


def with_overrides(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> SettingValues:
    """Copy nested `values`, and apply `overrides`, which may be dotted or nested."""
    result = copy.deepcopy(dict(values))
    for key, value in flatten(overrides).items():
        *groups, leaf = key.split(".")
        node = result
        for group in groups:
            if not isinstance(node.get(group), dict):
                node[group] = {}
            node = node[group]
        node[leaf] = value
    return result
