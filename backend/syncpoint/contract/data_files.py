"""Defines a suite's data files, which are uploaded one by one and not in its source tree."""

import re
from itertools import pairwise
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, WithJsonSchema

from syncpoint.contract.fields import Spec, TreePath

# Both are for one side of a job.
MAX_DATA_BYTES = 10_000_000_000
MAX_DATA_FILES = 10_000

_SHA256 = "^[0-9a-f]{64}$"


def _checked_id(text: str) -> str:
    if not re.fullmatch(_SHA256, text):
        raise ValueError("should be the file's SHA-256, as 64 hexadecimal digits in lower case")
    return text


def _can_be_placed(files: dict[str, str]) -> dict[str, str]:
    # In this order a path comes just before those under it. Listing every folder could take gigabytes.
    for path, following in pairwise(sorted([*files, ""], key=lambda path: path.replace("/", "\0"))):
        if following == "." or (path and following.startswith(f"{path}/")):
            raise ValueError(f"has {(following if following == '.' else path)!r} as both a file and a folder")
    return files


DataId = Annotated[str, AfterValidator(_checked_id), WithJsonSchema({"type": "string", "pattern": _SHA256})]
# Each file's id, by its path from the tree's root.
DataListing = Annotated[
    dict[TreePath, DataId], Field(max_length=MAX_DATA_FILES), AfterValidator(_can_be_placed)
]


class DataFile(BaseModel):
    """An uploaded data file."""

    id: DataId = Field(description="The SHA-256 of its content")
    size: int = Field(description="In bytes")


class DataIds(Spec):
    ids: Annotated[list[DataId], Field(max_length=MAX_DATA_FILES)] = Field(
        description="The SHA-256 of each file's content"
    )


def too_large(size: int) -> str:
    return f"{size / 10**9:,.2f} GB, and the limit is {MAX_DATA_BYTES // 10**9} GB"
