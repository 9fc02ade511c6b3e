"""Answers with a job's results one at a time, so that memory does not grow with the job."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain

from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import TypeAdapter

from syncpoint.contract.frontier import Frontier
from syncpoint.contract.job import Job
from syncpoint.contract.result import Result

_FRONTIERS = TypeAdapter(list[Frontier])
_CHUNK_BYTES = 500_000


def of_job(job: Job, results: Iterable[Result], status: int = 200) -> Response:
    """`job` is without its results."""
    outlines: list[Result] = []

    def outlined() -> Iterator[Result]:
        for result in results:
            outlines.append(result.outline())
            yield result

    def parts() -> Iterator[bytes]:
        yield job.model_dump_json(exclude={"results", "frontiers"}).encode().removesuffix(b"}")
        yield b',"results":'
        yield from _array(outlined())
        yield b',"frontiers":' + _FRONTIERS.dump_json(job.frontiers_of(outlines)) + b"}"

    return _response(parts(), status)


def of_page(results: Iterable[Result], next_cursor: str | None) -> Response:
    def parts() -> Iterator[bytes]:
        yield b'{"items":'
        yield from _array(results)
        yield f',"next":{json.dumps(next_cursor)}}}'.encode()

    return _response(parts(), 200)


def _array(results: Iterable[Result]) -> Iterator[bytes]:
    yield b"["
    for number, result in enumerate(results):
        yield (b"," if number else b"") + result.model_dump_json().encode()
    yield b"]"


def _response(parts: Iterator[bytes], status: int) -> Response:
    """An answer of one chunk is sent whole, so that it has a length and an error still gets its status."""
    first = _next_chunk(parts)
    if len(first) < _CHUNK_BYTES:
        return Response(first, status, media_type="application/json")
    rest = iter(lambda: _next_chunk(parts), b"")
    return StreamingResponse(chain([first], rest), status, media_type="application/json")


def _next_chunk(parts: Iterator[bytes]) -> bytes:
    chunk = bytearray()
    for part in parts:
        chunk += part
        if len(chunk) >= _CHUNK_BYTES:
            break
    return bytes(chunk)
