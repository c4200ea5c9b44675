"""The page in a real browser."""

import shutil

import pytest

SHAPES = """selector => [...document.querySelectorAll(selector)]
    .map(each => each.getBoundingClientRect())
    .map(box => [box.left, box.right, box.top, box.bottom])"""
LOOKS = """() => [...document.querySelectorAll("body, #host, #host *")].map(each => {
    const style = getComputedStyle(each);
    return ["color", "backgroundColor", "font", "padding", "textAlign", "boxSizing", "border"]
        .map(name => style[name]);
})"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def tab(browser):
    """With the page's own policy off, so that it cannot hide a request or a script."""
    return browser.new_page(viewport={"width": 375, "height": 700}, bypass_csp=True)


def test_a_page_is_whole_offline_and_fits_a_phone(result, tab, tmp_path):
    path, asked = result.report(tmp_path / "report.html"), []

    def note(request):
        asked.append(request.url)

    tab.on("request", note)
    tab.goto(path.as_uri())
    tab.remove_listener("request", note)
    assert asked == [path.as_uri()]
    assert tab.locator("h1").inner_text()
    assert tab.evaluate("document.documentElement.scrollWidth") == 375
    assert tab.evaluate("[window.ran, document.scripts.length]") == [None, 0]
    assert path.stat().st_size < 60_000


def test_names_stay_text_in_the_page_and_the_diagram(made, names, tab):
    tab.set_content(made("odd solve")._repr_html_())
    assert tab.evaluate("window.ran") is None
    assert names.process in tab.locator(".nm-source").inner_text()
    actions = [*names.actions[:2], r"=1+1\x1b[2J\n"]
    assert set(tab.locator(".nm-node .nm-title").all_text_contents()) == set(actions)
    assert tab.locator("th").all_text_contents() == ["state", *actions]
    seen = {"start", names.observations[0], r"{{ 7 * 7 }}; \u202e"}
    assert set(tab.locator(".nm-seen").all_text_contents()) == seen


@pytest.mark.parametrize("name", ["solve", "maze", "odd solve"])
def test_nothing_in_the_diagram_covers_anything(made, name, tab):
    tab.set_content(made(name)._repr_html_())
    shapes = tab.evaluate(SHAPES, ".nm-diagram g")
    assert len(shapes) >= 9
    for place, (left, right, top, bottom) in enumerate(shapes):
        for other in shapes[:place]:
            assert right <= other[0] or other[1] <= left or bottom <= other[2] or other[3] <= top


def test_a_notebook_keeps_its_own_look(made, tab):
    host = (
        "<div id=host><h1>a</h1><h2>b</h2><p>c</p><pre>d</pre><table><tr><th>e<td>f</table></div>"
    )
    tab.set_content(host)
    before = tab.evaluate(LOOKS)
    tab.set_content(host + made("solve")._repr_html_())
    assert tab.evaluate(LOOKS) == before


def test_it_is_dark_on_a_dark_screen_but_never_in_print(made, tab):
    tab.set_content(made("solve")._repr_html_())
    papers = []
    for media, scheme in (("screen", "dark"), ("print", "dark"), ("screen", "light")):
        tab.emulate_media(media=media, color_scheme=scheme)
        report = tab.locator(".nonmarkov-report")
        papers.append(report.evaluate("each => getComputedStyle(each).backgroundColor"))
    assert papers == ["rgb(20, 23, 28)", "rgb(255, 255, 255)", "rgb(255, 255, 255)"]
