"""Names a file's tests as pytest does, as in `TestNet::test_forward[32]`, but for ids that are positions.

pytest calls a tuple `shape0`. Once another value is put in front of it, that name would pair the base's
test with a different one, and mix the two in one history. So it becomes `shape=[1,2]`.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pytest
import torch

_LONGEST_NAME, _LONGEST_VALUE = 200, 60
_DIGEST_CHARACTERS = 8


def of_tests(tests: Sequence[pytest.Item], root: Path) -> dict[str, pytest.Item]:
    # A parameter may be a path, and each side has a root of its own.
    given = [test.nodeid.partition("::")[2].replace(f"{root}/", "") for test in tests]
    spelled = [_with_values(name, test, root) for name, test in zip(given, tests, strict=True)]
    uses = Counter(spelled)
    return {
        _shortened(name if uses[name] == 1 else plain, _LONGEST_NAME): test
        for name, plain, test in zip(spelled, given, tests, strict=True)
    }


def _with_values(name: str, test: pytest.Item, root: Path) -> str:
    params = test.callspec.params if hasattr(test, "callspec") else {}

    def spelled(found: re.Match[str]) -> str:
        try:
            text = _text(params[found[1]]).replace(f"{root}/", "")
        except (TypeError, RecursionError):
            return found[0]
        return f"{found[1]}={_shortened(text, _LONGEST_VALUE)}"

    positions = rf"(?<=[\[-])({'|'.join(map(re.escape, params))})\d+(?=[\]-])"
    return re.sub(positions, spelled, name) if params else name


def _text(value: object) -> str:
    """Raises TypeError for a value whose text may differ between processes."""
    if value is None or isinstance(value, str | int | float | Path | torch.dtype | torch.device):
        return str(value).removeprefix("torch.")
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_text, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{_text(key)}:{_text(item)}' for key, item in value.items())}}}"
    raise TypeError


def _shortened(text: str, longest: int) -> str:
    text = "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)
    if len(text) <= longest:
        return text
    digest = hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_CHARACTERS]
    return f"{text[: longest - len(digest) - 1]}~{digest}"
