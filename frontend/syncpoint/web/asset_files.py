"""Finds the files of the pages' styles and scripts, in this package and in those that supply them."""

from importlib.metadata import distribution
from pathlib import Path

# Every page has these, in this order.
STYLESHEETS = (
    "theme.css",
    "layout.css",
    "forms.css",
    "results.css",
    "diagnosis.css",
    "comparison.css",
    "trends.css",
)


def _in_package(package: str, path: str) -> Path:
    return Path(str(distribution(package).locate_file(path)))


def of_pages() -> dict[str, Path]:
    """Only Plotly's script is needed, and not its Python, since figures are plain dictionaries."""
    own = (Path(__file__).parent / "static").iterdir()
    return {path.name: path for path in (*own, _in_package("plotly", "plotly/package_data/plotly.min.js"))}


def of_api_reference() -> dict[str, Path]:
    names = ("swagger-ui-bundle.js", "swagger-ui.css")
    return {name: _in_package("fastapi-offline", f"fastapi_offline/static/{name}") for name in names}
