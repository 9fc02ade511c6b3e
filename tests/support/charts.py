"""Plotly charts on a page."""

import json

from playwright.sync_api import expect
from plotly.graph_objects import Figure


def figure(page, name):
    expect(page.locator(f"#{name} .main-svg").first).to_be_visible()
    drawn = json.loads(page.locator(f"#{name}").get_attribute("data-figure"))
    # Plotly's own validation rejects a misspelt key, which the browser would ignore.
    Figure(drawn)
    return drawn


def click_point(page, chart, index):
    point = page.locator(f"#{chart} .scatterlayer .point").nth(index)
    point.scroll_into_view_if_needed()
    box = point.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=3)
    expect(page.locator(f"#{chart} .hovertext")).to_be_visible()
    hovered = page.locator(f"#{chart} .hovertext").text_content()
    assert page.locator(f"#{chart} svg a").count() == 0
    page.mouse.down()
    page.mouse.up()
    return hovered
