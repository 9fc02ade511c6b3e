"""Shows a result's page in a notebook. A frame keeps its styles and scripts apart from the notebook's."""

from html import escape

from syncpoint.contract.result import Result
from syncpoint.contract.timeline import Timeline

# Until this runs, and in a viewer that does not run it, the frame scrolls.
_FIT_HEIGHT = (
    "const frame = this, body = frame.contentDocument?.body;"
    "if (body) new frame.contentWindow.ResizeObserver(() => {"
    "const height = Math.ceil(body.getBoundingClientRect().height);"
    "if (height) frame.style.height = height + 'px';"
    "}).observe(body);"
)
_STYLE = "display: block; width: 100%; height: 600px; border: 0"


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
    frame = (
        f'<iframe title="{title}" style="{_STYLE}" onload="{escape(_FIT_HEIGHT)}" srcdoc="{quoted}"></iframe>'
    )
    return f"{frame}<details><summary>As text</summary>{as_text}</details>"
