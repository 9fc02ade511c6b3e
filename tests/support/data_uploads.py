"""Uploads data files as a script would."""

import hashlib
import random

from syncpoint.store.data_files import CHUNK_BYTES

SEVERAL_CHUNKS = random.Random(0).randbytes(2 * CHUNK_BYTES + 5)


def id_of(content):
    return hashlib.sha256(content).hexdigest()


def put(server, content):
    return server.http.put(f"/api/v1/data/{id_of(content)}", content=content)


def is_stored(server, content):
    return not server.api("POST", "data/missing", json={"ids": [id_of(content)]})["ids"]
