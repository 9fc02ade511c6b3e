"""A share link shows one thing to someone with no account, and nothing else."""

import re
from datetime import timedelta

import pytest
from sqlalchemy import select, update

from syncpoint.store.database import Database
from syncpoint.store.tables import JobRow, ShareLinkRow, now
from tests.support import accounts, recordings
from tests.support.histories import noisy, points
from tests.support.service import Service

LINKS = "projects/recorded/share-links"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Service(folder := tmp_path_factory.mktemp("shared"), "server") as site:
        site.database = Database(url := f"sqlite:///{folder}/.syncpoint/syncpoint.db")
        site.jobs = [recordings.store(url, recordings.load("item")) for _ in range(3)]
        people = dict.fromkeys(("submitter", "submitted_by", "cancelled_by", "worker"), "private-name")
        spec = site.job(site.jobs[0])["spec"] | {"submitter": "private-name", "worker": "private-name"}
        with site.database.transaction() as session:
            session.execute(
                update(JobRow).values(
                    **people, spec=spec, parent=site.jobs[2], fan_out="x", wanted_device="gpu"
                )
            )
        site.api("POST", "projects/recorded/notes", 201, json={"text": "private-note", "time": str(now())})
        site.api("POST", LINKS, 403, json={"job": site.jobs[0]})
        site.api("PATCH", "projects/recorded", json={"share_links": True})
        yield site


def share(site, **subject):
    return site.api("POST", LINKS, 201, json=subject)


def test_each_kind_of_link_shows_its_subject_and_leads_nowhere_else(site):
    first, second, other = site.jobs
    result = site.job(first)["results"][0]
    for subject, shown, unseen in (
        ({"job": first}, 'id="timeline"', [second, other]),
        ({"baseline": first, "candidate": f"{second}/0"}, 'id="comparison"', [other]),
        ({"series": result["series"], "metric": "busy"}, "busy is", site.jobs),
    ):
        visitor, url = accounts.visitor(site), share(site, **subject)["url"]
        page = visitor.get(url, params={"job": other, "series": "x", "baseline": other})
        assert page.status_code == 200 and shown in page.text and result["benchmark"] in page.text
        assert [word for word in (*unseen, "private-") if word in page.text] == []
        assert re.findall(r'(?:href|src|action)="(?:/|http)[^"?]*', page.text) == [
            'src="/static/plotly.min.js'
        ]
        assert page.headers["referrer-policy"] == "no-referrer" and "set-cookie" not in page.headers
        secret = url.rpartition("/")[2]
        assert accounts.bearer(site, secret).get(f"/api/v1/jobs/{first}").status_code == 401
        with site.database.reading() as session:
            stored = session.execute(select(ShareLinkRow.__table__)).all()
        told = [site.http.get(path).text for path in ("/metrics", f"/api/v1/{LINKS}", f"/{LINKS}")]
        assert secret not in str([stored, told, site.log(), site.items("recorded", "actions")])


def test_a_link_stops_with_the_switch_its_expiry_its_revocation_and_its_owner(site):
    maker = accounts.logged_in(site, name := accounts.add_user(site, "submitter"))
    links = [maker.post(f"/api/v1/{LINKS}", json={"job": site.jobs[0]}).json() for _ in range(3)]
    visitor = accounts.visitor(site)

    def working():
        return [visitor.get(link["url"]).status_code == 200 for link in links]

    for is_on in (False, True):
        site.api("PATCH", "projects/recorded", json={"share_links": is_on})
        assert working() == [is_on] * 3
    site.api("DELETE", f"{LINKS}/{links[0]['id']}", 204)
    assert site.items("recorded", "actions")[0]["kind"] == "revoked_link"
    with site.database.transaction() as session:
        expiring = update(ShareLinkRow).filter_by(id=links[1]["id"])
        session.execute(expiring.values(expires_at=now() - timedelta(seconds=1)))
    assert working() == [False, False, True]
    site.api("PATCH", f"users/{name}", json={"role": "viewer"})
    assert visitor.get(links[2]["url"]).text == visitor.get("/shared/never-made").text


def test_only_one_finished_thing_of_the_project_can_be_shared(site):
    site.add_points("private", points(noisy((1, 3))))
    theirs, job = site.submit({"stmt": "pass"}, project="private"), site.jobs[0]
    site.api("POST", f"jobs/{theirs}/cancel")
    for subject, cause in (
        ({}, "give either"),
        ({"job": job, "series": "x"}, "give either"),
        ({"job": theirs}, "recorded has no job"),
        ({"baseline": theirs, "candidate": job}, "recorded has no job"),
        ({"baseline": f"{job}/jobs/{theirs}", "candidate": job}, "should be JOB_ID/POSITION"),
        ({"baseline": f"{job}/7", "candidate": job}, "has 1 result"),
        ({"series": site.items("private", "history")[0]["series"]}, "recorded has no series"),
        ({"job": site.submit({"stmt": "pass"}, project="recorded")}, "once it has finished"),
        ({"job": job, "expires_at": "2020-01-01"}, "in the future"),
    ):
        assert cause in site.api("POST", LINKS, 422, json=subject)["message"]
    site.api("DELETE", f"projects/private/share-links/{share(site, job=job)['id']}", 404)
