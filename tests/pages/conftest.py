import functools
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import recordings
from tests.support.servers import require
from tests.support.service import Service

expect.set_options(timeout=60_000)


@pytest.fixture(scope="package")
def browser():
    """Ends with this folder's tests. Playwright keeps an event loop running, which breaks `asyncio.run`."""
    # The first opens a page for a fifth of the work.
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    program = require(next(filter(shutil.which, names), names[0]), names[0])
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--disable-quic", "--process-per-site"]
        )


@pytest.fixture(scope="package")
def warm_tab(browser):
    """Returns a tab that stays open on a server. Later tabs share its process, which has compiled plotly.js.

    That saves 2 s of CPU on a test's first chart.
    """

    @functools.cache
    def open_(url):
        tab = browser.new_context(base_url=url).new_page()
        tab.goto("/healthz")
        return tab

    return open_


@pytest.fixture
def open_page(browser, warm_tab, request):
    """Logged in. A script error, a breach of the content policy or an outside request fails the test."""
    contexts, warm_tabs, problems = [], [], []

    def open_(path, logged_in=True, service=None, **options):
        service = service or request.getfixturevalue("embedded")
        # A test's further pages may be other people's, so each gets cookies of its own.
        if options or warm_tabs:
            contexts.append(context := browser.new_context(base_url=service.url, **options))
        else:
            warm_tabs.append(warm_tab(service.url))
            context = warm_tabs[0].context
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda said: "Content Security Policy" in said.text and problems.append(said.text))
        ours = (service.url, f"blob:{service.url}")
        page.on("request", lambda sent: sent.url.startswith(ours) or problems.append(sent.url))
        if logged_in:
            page.request.get(service.login_url)
        page.goto(path)
        return page

    yield open_
    for context in contexts:
        context.close()
    for tab in warm_tabs:
        for page in set(tab.context.pages) - {tab}:
            page.close()
        tab.context.clear_cookies()
        tab.evaluate("localStorage.clear()")
    assert problems == []


@pytest.fixture(scope="module")
def recorded_server(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("recorded"), "server") as service:
        yield service


@pytest.fixture
def show(open_page, recorded_server):
    """Opens the page of a job that is made of recordings."""

    def show_(*recorded, operations=0, **options):
        database = f"sqlite:///{recorded_server.folder}/.syncpoint/syncpoint.db"
        job_id = recordings.store(database, *recorded, operations=operations)
        return open_page(f"/jobs/{job_id}", service=recorded_server, **options)

    return show_
