"""A script's result as a page, and the form that takes a script."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from syncpoint.web import standalone
from tests.support import simulated_gpu
from tests.support.charts import figure
from tests.support.histories import Worker
from tests.support.repository import Repository
from tests.support.script_repository import CHECKPOINTS, LOOP, TRAINER, as_one_file, settings

ON_A_GPU = """\
import gpu, torch
model = torch.nn.Identity()
for batch in torch.utils.data.DataLoader(range({steps})):
    gpu.launch("work", 0.002)
    model(batch)
"""


def script_form(open_page, **options):
    page = open_page("/submit", **options)
    page.locator("#kind").get_by_label("A script").check()
    expect(page.get_by_label("Statements to time")).to_be_hidden()
    return page


def upload(page, content, name="mine.py"):
    page.get_by_label("Or upload it").set_input_files(
        {"name": name, "mimeType": "text/x-python", "buffer": content}
    )


def test_a_pasted_script_gets_its_steps_and_can_be_compared_with_an_edit(open_page):
    page = script_form(open_page)
    page.get_by_label("Script", exact=True).fill(as_one_file(LOOP + CHECKPOINTS))
    page.get_by_label("Arguments (optional)").fill("--extra \\\n  0.01")
    page.get_by_label("Steps to time (optional)").fill("40")
    page.get_by_role("button", name="Run benchmark").click()

    expect(page.locator("#answer")).to_contain_text("A step takes 25.0 ms (loop")
    expect(page.get_by_role("heading", level=1)).to_contain_text("script.py")
    expect(page.locator("#steps")).to_contain_text("loop is the mean of 40 steady steps")
    expect(page.locator("#steps").get_by_role("row", name="backward")).to_contain_text("4.00 ms")
    expect(page.locator("#steps").get_by_role("row", name="checkpoint")).to_contain_text("every 10 steps")
    warm_up, steady, checkpoints, mean = figure(page, "steps-chart")["data"]
    assert max(warm_up["x"]) == 0 and sorted(steady["x"] + checkpoints["x"]) == list(range(1, 41))
    assert checkpoints["name"].startswith("checkpoint (script.py:") and mean["name"] == "mean, 25.0 ms"
    assert checkpoints["y"] == pytest.approx([70] * 4, rel=0.01)
    expect(page.locator("#metrics").get_by_role("row", name="loop the mean step")).to_contain_text(
        "25.0 msmean"
    )
    expect(page.locator("#metrics").get_by_role("row", name="wall")).to_contain_text("20.0 msmedian")
    expect(page.locator("#details")).to_contain_text("python script.py --extra 0.01")

    page.get_by_role("link", name="Edit and run again").click()
    page.get_by_label("Compare with a baseline").check()
    page.get_by_label("Baseline's arguments").fill("none")
    page.get_by_role("button", name="Run benchmark").click()
    expect(page.locator("#comparison .headline")).to_contain_text("Slower: wall")
    expect(page.locator("#comparison")).to_contain_text("Outputs were not compared")


@pytest.mark.parametrize(("button", "has_scripts"), [("Run benchmark", True), ("Run the chosen file", False)])
def test_an_uploaded_file_with_a_coding_line_and_no_loop_is_shown_by_line(
    open_page, embedded, button, has_scripts
):
    page = script_form(open_page, java_script_enabled=has_scripts)
    upload(page, "# coding: cp1252\r\nimport time\r\ntime.sleep(0.1)\r\nprint('é <b>')\r\n".encode("cp1252"))
    page.get_by_role("button", name=button).click()
    page.wait_for_url("**/jobs/*")
    embedded.wait(page.url.rpartition("/")[2])
    # With scripts the page reloads itself, which would abort this reload.
    if not has_scripts:
        page.reload()
    expect(page.locator("#answer")).to_contain_text("it was timed once, as a whole")
    expect(page.locator("#line-mine\\.py-3")).to_contain_text("time.sleep(0.1)")
    expect(page.locator("#output")).to_have_text("é <b>")
    expect(page.locator("#metrics").get_by_role("row", name="wall")).to_contain_text("one sample")
    assert page.locator("#steps, #samples").count() == 0


def test_an_uploaded_file_with_a_mistake_comes_back_in_the_box_with_its_line(open_page):
    page = script_form(open_page)
    upload(page, "print(1)\n".encode("utf-16"))
    page.get_by_role("button", name="Run benchmark").click()
    expect(page.locator("#script_upload-help")).to_contain_text("Save it as UTF-8")
    upload(page, b"x = 1\nx = = 2\n")
    page.get_by_role("button", name="Run benchmark").click()
    expect(page.locator("#script_code-help")).to_contain_text("Syntax error on line 2")
    expect(page.get_by_label("Script", exact=True)).to_have_value("x = 1\nx = = 2\n")
    expect(page.get_by_label("Saved as", exact=True)).to_have_value("mine.py")


def test_a_script_that_fails_keeps_its_traceback_and_its_steps(open_page, embedded):
    job = embedded.run({"script": {"code": as_one_file(LOOP + "    assert step < 15\n")}})
    page = open_page(f"/jobs/{job['id']}")
    expect(page.get_by_role("group", name="Traceback")).to_contain_text("assert step < 15")
    expect(page.locator("#steps")).to_contain_text("The script failed after 16 steps")
    assert figure(page, "steps-chart")["data"][1]["y"][-1] == pytest.approx(10, rel=0.01)


@pytest.mark.parametrize(("steps", "has_kernels"), [(10, False), (10**6, True)])
def test_a_gpus_script_has_its_pages_whether_or_not_it_lasted_for_its_kernels(
    open_page, recorded_server, tmp_path, steps, has_kernels
):
    script = {"code": ON_A_GPU.format(steps=steps), "steps": 20}
    result, timeline, _ = simulated_gpu.measure(tmp_path, script=script)
    assert ("wall" in result.metrics) == has_kernels
    worker = Worker(
        SimpleNamespace(database_url=f"sqlite:///{recorded_server.folder}/.syncpoint/syncpoint.db")
    )
    first, second = (
        worker.store(f"gpu-{steps}", at, result, {"name": "train", "script": script}) for at in (0, 1)
    )

    page = open_page(f"/jobs/{second}", service=recorded_server)
    assert len(figure(page, "steps-chart")["data"]) >= 3
    expect(page.locator("#steps").get_by_role("columnheader", name="Kernels")).to_have_count(int(has_kernels))
    page.get_by_role("link", name="History").click()
    expect(page.locator(".headline")).to_contain_text("loop is")
    pair = f"baseline={first}&candidate={second}"
    exports = (
        f"/api/v1/jobs/{second}/{part}" for part in ("html", "report", "report?format=junit", "figures")
    )
    for address in ("/", "/compare", f"/compare?{pair}", f"/api/v1/comparison?{pair}&export=csv", *exports):
        assert recorded_server.http.get(address).status_code == 200, address
    (piece := tmp_path / "piece.html").write_text(standalone.result_html(result, timeline))
    offline = page.context.new_page()
    offline.goto(piece.as_uri())
    assert figure(offline, "steps-chart")["layout"]["showlegend"]


def test_an_edit_of_a_listed_script_moves_its_step_with_its_line(open_page, embedded, tmp_path):
    team = Repository(
        tmp_path / "team", TRAINER | settings("{file='train.py', step='train.py:10'}", "-m train")
    )
    _, job = team.job(embedded, "train.py", "--project=edited-script")
    page = open_page(f"/jobs/{job['id']}")
    page.get_by_role("link", name="Try an edit").click()
    box = page.get_by_label("train.py", exact=True)
    box.fill("\n" * 5 + box.input_value().replace("default=0", "default=0.01"))
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#comparison .headline")).to_contain_text("Slower: wall")
    expect(page.locator("#steps")).to_contain_text("each time train.py:15 is reached")
