import pytest

from support.studio import Studio, chromium, running_studio


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def studio(browser, tmp_path):
    """On the empty folder `tmp_path`. The page may raise no error, and call no other server."""
    with (
        running_studio(tmp_path) as link,
        browser.new_context(viewport={"width": 1440, "height": 900}) as window,
    ):
        page, errors, urls = window.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        page.on("request", lambda request: urls.append(request.url))
        yield Studio(page, link)
    assert errors == []
    assert all(url.startswith(link.partition("?")[0]) for url in urls)
