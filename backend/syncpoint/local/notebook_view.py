"""Shows a result's page in a notebook. A frame keeps its styles and scripts apart from the notebook's."""

from html import escape

from syncpoint.contract.result import Result
from syncpoint.contract.timeline import Timeline

# A GPU's result is some 5,000 pixels tall, so it scrolls within the frame, under its links to the sections.
_STYLE = "display: block; width: 100%; height: 720px; border: 0; resize: vertical"
# Without allow-same-origin, nothing in the frame can reach the notebook. Plotly saves a chart as a download.
_SANDBOX = "allow-scripts allow-downloads"


def html(result: Result, timeline: Timeline | None, text: str) -> str:
    """`text` is all that is left where frames are removed, as in a notebook that is not trusted."""
    as_text = f"<pre>{escape(text)}</pre>"
    try:
        from syncpoint.web import standalone
    except ModuleNotFoundError as error:
        missing = escape(str(error.name))
        return f'{as_text}<p>Charts need {missing}. Install Syncpoint with its "local" extra.</p>'
    page, title = standalone.result_html(result, timeline), escape(f"Syncpoint: {result.benchmark}")
    # Only these two are special within a quoted attribute, and the page has megabytes of the others.
    quoted = page.replace("&", "&amp;").replace('"', "&quot;")
    frame = f'<iframe title="{title}" style="{_STYLE}" sandbox="{_SANDBOX}" srcdoc="{quoted}"></iframe>'
    return f"{frame}<details><summary>As text</summary>{as_text}</details>"
