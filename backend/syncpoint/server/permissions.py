"""Finds a request's rule, and holds its caller to it."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from http import HTTPMethod

from fastapi.routing import iter_route_contexts
from starlette.concurrency import run_in_threadpool
from starlette.routing import BaseRoute

from syncpoint.access import callers, ownership
from syncpoint.access.callers import Caller
from syncpoint.access.errors import ForbiddenError
from syncpoint.server.policy import RULES, Rule
from syncpoint.store.database import Database

# The router has only a 404, a 405 or a redirect to give.
_NO_ROUTE = Rule("viewer", "all")


class Rules:
    """Made from the app's own routes in their order, so a new route cannot borrow a similar one's rule."""

    def __init__(self, routes: Sequence[BaseRoute]) -> None:
        self._by_method: dict[str, list[tuple[re.Pattern[str], Rule | None]]] = defaultdict(list)
        for route in iter_route_contexts(routes):
            for method in route.methods or HTTPMethod.__members__:
                rule = RULES.get(f"{'GET' if method == 'HEAD' else method} {route.path}")
                self._by_method[method].append((route.path_regex, rule))

    def find(self, method: str, path: str) -> tuple[Rule, Mapping[str, str]]:
        """With the parameters in the path."""
        for pattern, rule in self._by_method.get(method, ()):
            if found := pattern.match(path):
                if rule is None:
                    raise ForbiddenError(
                        "This route is closed, since the server's policy has no rule for it."
                    )
                return rule, found.groupdict()
        return _NO_ROUTE, {}


async def check(database: Database, caller: Caller, rule: Rule, named: Mapping[str, str]) -> None:
    """It asks the database only about an id for a project's token, or about a project that may be new."""
    if rule.role and not caller.has(rule.role):
        needed = "an admin" if rule.role == "admin" else "a submitter or an admin"
        whose = f"this token of {caller.name}" if caller.token_id else caller.name
        raise ForbiddenError(f"Only {needed} may do this, and {whose} has the role {caller.role}.")
    if caller.project:
        if rule.reach == "nothing":
            raise ForbiddenError(f"This token is only for the API of the project {caller.project!r}.")
        if rule.reach == "project":
            caller.must_reach(named["project"])
        elif rule.reach not in ("narrowed", "all"):
            its_id = named[f"{rule.reach}_id"]
            await run_in_threadpool(ownership.must_be_in, database, caller.project, rule.reach, its_id)
    if rule.creates_project and not caller.may_create(named["project"]):
        await run_in_threadpool(callers.must_find_or_create, database, caller, named["project"])
