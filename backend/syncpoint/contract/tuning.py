"""Defines a tuning: the changes that were tried on a benchmark, and the fastest that kept its results."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator

from syncpoint.contract.fields import listed

ChangeNames = Annotated[list[str], BeforeValidator(listed)]


class Tuning(BaseModel):
    best: None = None
