"""What must hold of every report."""

from pathlib import Path


def check_readable(page, report):
    """Leaves the report open in `page`."""
    path, fetched, complaints = Path(report), [], []
    page.on("request", lambda request: fetched.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(path.as_uri())
    assert (fetched, complaints) == ([path.as_uri()], [])
    assert page.title() == path.parent.name
    assert page.locator("script, img:not([src^='data:'])").count() == 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert path.stat().st_size < 1_000_000
    for width in 400, 1280:
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("document.documentElement.scrollHeight") < 8000
