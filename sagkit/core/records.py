"""`Record`, the pydantic base class for results and stored JSON, and a decorator that returns one as a dict."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, Protocol, Self, TypeVar, cast

from pydantic import BaseModel, ConfigDict, ValidationError

from sagkit.core.errors import SagkitError

Json = dict[str, Any]


class Record(BaseModel):
    """A model that round-trips its JSON: unknown keys are kept, and defaults are not added."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    @classmethod
    def read(cls, stored: object, where: object) -> Self:
        try:
            return cls.model_validate(stored)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(map(str, first["loc"]))
            raise SagkitError(
                f"{where} has a damaged record ({key}: {first['msg']}). Restore it from a copy."
            ) from None

    def as_dict(self) -> Json:
        return self.model_dump(exclude_unset=True)


P = ParamSpec("P")
R = TypeVar("R", bound=Record)


class DictFunction(Protocol[P, R]):
    typed: Callable[P, R]

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Json: ...


def returns_dict(function: Callable[P, R]) -> DictFunction[P, R]:
    """Make a public function return its record as a plain dict. Its attribute `typed` still returns the record."""
    wrapper = wraps(function)(lambda *args, **kwargs: function(*args, **kwargs).as_dict())
    vars(wrapper)["typed"] = function
    return cast(DictFunction[P, R], wrapper)
