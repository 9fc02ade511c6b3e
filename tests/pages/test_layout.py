"""What a page's own width does not show: tables that scroll sideways, and words that are split."""

import pytest

from tests.support import recordings
from tests.support.histories import noisy, points

NAME = "tests/benchmarks/test_models.py::test_forward_with_gradient_checkpointing[conformer_large-bfloat16]"
KERNEL = "GammaBetaBackwardKernelTemplateImplicitConvolutionMultistageIterator"
CUT_TABLES = """() => [...document.querySelectorAll(".scroll:has(table)")]
    .filter((box) => box.scrollWidth > box.clientWidth + 1).map((box) => box.innerText.slice(0, 40))"""
SPLIT_WORDS = """(words) => {
    const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT), split = [];
    while (texts.nextNode()) for (const found of texts.currentNode.data.matchAll(new RegExp(words, "g"))) {
        const range = new Range();
        range.setStart(texts.currentNode, found.index);
        range.setEnd(texts.currentNode, found.index + found[0].length);
        if ([...range.getClientRects()].filter((part) => part.width).length > 1) split.push(found[0]);
    }
    return split;
}"""


@pytest.fixture(scope="module")
def paths(recorded_server):
    server = recorded_server
    server.add_points("long", points(noisy((1, 20), (1.5, 10)), benchmark=NAME))
    server.api("POST", "projects/long/notes", 201, json={"text": f"The driver now picks {KERNEL}"})
    server.submit({"name": NAME, "stmt": "pass"}, project="long")
    [alert] = server.items("long", "alerts")
    database = f"sqlite:///{server.folder}/.syncpoint/syncpoint.db"
    old, new = (recordings.store(database, recordings.load(name)) for name in ("tf32_off", "item"))
    compared = f"/compare?baseline={old}&candidate={new}"
    of_history = [f"/alerts/{alert['id']}", f"/series/{alert['series']}"]
    return ["/", "/jobs", "/projects/long/settings", f"/jobs/{new}", compared, *of_history]


@pytest.mark.parametrize("width", [390, 1280])
def test_no_table_is_cut_off_and_a_long_name_breaks_between_its_words(
    open_page, recorded_server, paths, width
):
    page = open_page("/healthz", service=recorded_server, viewport={"width": width, "height": 800})
    words = "models|forward|gradient|checkpointing|conformer|Template|Implicit|Convolution|Multistage"
    for path in paths:
        assert page.goto(path).ok
        assert page.evaluate(CUT_TABLES) == [], path
        assert page.evaluate(SPLIT_WORDS, words) == [], path
    assert NAME in page.locator("h1").inner_text()
