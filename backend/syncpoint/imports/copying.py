"""Models from fields that are already checked."""

from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

_Model = TypeVar("_Model", bound=BaseModel)


class Copier(Generic[_Model]):
    """As `model_copy(update=...)`, in under half the time, and without a set of field names for each copy."""

    def __init__(self, original: _Model) -> None:
        self._type = type(original)
        self._fields = dict(original)
        self._state = original.__getstate__() | {"__pydantic_fields_set__": set(self._fields)}

    def copy(self, update: Mapping[str, Any]) -> _Model:
        model = self._type.__new__(self._type)
        model.__setstate__({**self._state, "__dict__": {**self._fields, **update}})
        return model
