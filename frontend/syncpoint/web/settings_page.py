"""Shows and changes a project's settings, schedules, webhooks and muted benchmarks."""

from collections.abc import Callable
from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from syncpoint.api.context import CurrentRequest
from syncpoint.api.rules import allow
from syncpoint.contract.parsing import InvalidInputError, validate
from syncpoint.contract.project import NewSchedule, NewWebhook, ProjectUpdate, Webhook
from syncpoint.jobs import schedules
from syncpoint.notify import webhooks
from syncpoint.store import audit_log, projects
from syncpoint.store.tables import now
from syncpoint.trends import period_change, project_changes, triage
from syncpoint.web.rendering import by_field, link, redirect, render

router = APIRouter(prefix="/projects/{project}/settings")

_NIGHTLY_START = timedelta(hours=2)
_ACTIONS_SHOWN = 50


async def _posted(request: Request) -> dict[str, str]:
    return {name: value for name, value in (await request.form()).items() if isinstance(value, str)}


class _SettingsPage:
    def __init__(
        self, request: CurrentRequest, project: str, posted: Annotated[dict[str, str], Depends(_posted)]
    ) -> None:
        self._request, self.database, self.caller = request, request.database, request.caller
        self.project, self.posted = project, posted

    def show(self, errors: dict[str, str] | None = None, new_webhook: Webhook | None = None) -> Response:
        project = projects.describe(self.database, self.project)
        existing = schedules.of_project(self.database, self.project)
        next_night = period_change.midnight(now() - _NIGHTLY_START) + timedelta(days=1) + _NIGHTLY_START
        form = {name: str(value if value is not None else "") for name, value in project} | {
            "job": self._request.query_params.get("job", ""),
            "name": "" if any(schedule.name == "nightly" for schedule in existing) else "nightly",
            "every": "1d",
            "start": f"{next_night:%Y-%m-%d %H:%M}",
            "url": "",
            "format": "slack",
            "all_branches": "False",
        }
        return render(
            self._request,
            "settings.html",
            project=project,
            form=form | (self.posted if errors else {}),
            errors=errors or {},
            schedules=existing,
            webhooks=webhooks.of_project(self.database, self.project) if self.caller.is_admin else [],
            new_webhook=new_webhook,
            actions=audit_log.newest(self.database, self.project, None, _ACTIONS_SHOWN),
            muted=triage.muted(self.database, self.project),
        )

    def apply(self, action: Callable[[], object], section: str) -> Response:
        try:
            action()
        except InvalidInputError as error:
            return self.show(by_field(error))
        return redirect(f"{link('projects', self.project, 'settings')}#{section}")


SettingsPage = Annotated[_SettingsPage, Depends()]


@router.get("", dependencies=[allow("viewer")])
def settings_page(page: SettingsPage) -> Response:
    return page.show()


@router.post("", dependencies=[allow("admin")])
def change_settings(page: SettingsPage) -> Response:
    def change() -> None:
        project_changes.change(
            page.database, page.project, validate(ProjectUpdate, page.posted), page.caller.name
        )

    return page.apply(change, "saved")


@router.post("/schedules", dependencies=[allow("submitter")])
def add_schedule(page: SettingsPage) -> Response:
    def add() -> None:
        fields = {name: text.strip() for name, text in page.posted.items() if text.strip()}
        schedules.add(page.database, page.project, validate(NewSchedule, fields), page.caller.name)

    return page.apply(add, "schedules")


@router.post("/schedules/{schedule_id}/remove", dependencies=[allow("submitter")])
def remove_schedule(page: SettingsPage, schedule_id: str) -> Response:
    return page.apply(lambda: schedules.remove(page.database, page.project, schedule_id), "schedules")


@router.post("/webhooks", dependencies=[allow("admin")])
def add_webhook(page: SettingsPage) -> Response:
    try:
        # No redirect, since only this response has the secret.
        return page.show(
            new_webhook=webhooks.add(
                page.database, page.project, validate(NewWebhook, page.posted), page.caller.name
            )
        )
    except InvalidInputError as error:
        return page.show(by_field(error))


@router.post("/webhooks/{webhook_id}/test", dependencies=[allow("admin")])
def test_webhook(page: SettingsPage, webhook_id: str) -> Response:
    return page.apply(lambda: webhooks.send_test(page.database, page.project, webhook_id), "webhooks")


@router.post("/webhooks/{webhook_id}/enable", dependencies=[allow("admin")])
def enable_webhook(page: SettingsPage, webhook_id: str) -> Response:
    return page.apply(
        lambda: webhooks.enable(page.database, page.project, webhook_id, page.caller.name), "webhooks"
    )


@router.post("/webhooks/{webhook_id}/remove", dependencies=[allow("admin")])
def remove_webhook(page: SettingsPage, webhook_id: str) -> Response:
    return page.apply(lambda: webhooks.remove(page.database, page.project, webhook_id), "webhooks")
