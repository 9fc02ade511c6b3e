"""Loaded by Schemathesis."""

import json
import os
import random

import schemathesis

_KNOWN = json.loads(os.environ["KNOWN_TO_FUZZING"])
_chance = random.Random(0)


@schemathesis.hook
def before_call(context, case, kwargs):
    # The server would post to a webhook's address, so none but the test's own may be stored.
    if isinstance(case.body, dict) and "http" in str(case.body.get("url")).lower():
        case.body["url"] = _KNOWN["url"]
    # Made-up ids alone would get little but 404s.
    if _chance.random() < 0.8:
        for parameters in (case.path_parameters, case.query):
            for name in _KNOWN.keys() & (parameters if isinstance(parameters, dict) else ()):
                parameters[name] = _KNOWN[name]
