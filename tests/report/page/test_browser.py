"""The report in real Chromium, driven with the mouse."""

import os
import shutil
from dataclasses import replace

import pytest

import shapemetrics as sm
from tests.report.cases import AWKWARD, DEGENERATE, cloud, families

# One worker starts the browser, which takes seconds.
pytestmark = pytest.mark.xdist_group("browser")

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
]
# The place on the screen of a point of a figure.
LOCATE = """([id, x, y, axis]) => {
    const figure = document.getElementById(id);
    figure.scrollIntoView({block: "center"});
    const box = figure.getBoundingClientRect(), across = figure._fullLayout[axis], up = figure._fullLayout.yaxis;
    return [box.left + across._offset + across.l2p(x), box.top + up._offset + up.l2p(y)];
}"""


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def show(browser, tmp_path):
    """Open the report of some distances. Afterwards, it must have requested nothing and complained of nothing."""
    page, path = browser.new_page(viewport={"width": 1400, "height": 1000}), tmp_path / "report.html"
    requests, complaints = [], []
    page.set_default_timeout(120_000)
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", complaints.append)
    # A request that the page's own policy stops is reported here.
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))

    def open_report(D, **options):
        page.goto(sm.write_report(D, path, **options).as_uri())
        page.wait_for_selector("body[data-drawn]")
        return page

    yield open_report
    page.close()
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [path.as_uri()]
    assert not complaints


def point_at(page, figure, x, y, axis="xaxis"):
    """Move the mouse there, and give the lines of the tooltip."""
    page.mouse.move(0, 0)
    page.wait_for_selector("#tooltip", state="hidden")
    page.mouse.move(*page.evaluate(LOCATE, [figure, x, y, axis]))
    page.wait_for_selector("#tooltip")
    return page.locator("#tooltip div").all_text_contents()


def click(page, *place):
    point_at(page, *place)
    page.mouse.down()
    page.mouse.up()


def panel(page, title):
    """The panel's rows, once it has this title."""
    page.wait_for_function("title => document.getElementById('panel-title').textContent === title", arg=title)
    return page.locator("#panel-rows tr").evaluate_all("rows => rows.map(r => [...r.cells].map(c => c.textContent))")


def row_names(page):
    return page.locator("#heatmap .ytick text").all_text_contents()


def test_the_figures_are_linked_and_show_the_right_numbers(show):
    D = families()
    page = show(replace(D, low=D.values * 0.5, high=D.values * 1.5, details={"confidence": 0.9}))
    names, family = row_names(page), D.metadata.family

    def neighbors(label):
        nearest = D.to_frame()[label].drop(label).nsmallest(5).items()
        return [[name, family[name], f"{d:#.4g}", f"{d * 0.5:#.4g} to {d * 1.5:#.4g}"] for name, d in nearest]

    d = D[names[2], names[9]]
    expected = f"{d:#.4g} (90% interval: {d * 0.5:#.4g} to {d * 1.5:#.4g})"
    assert point_at(page, "heatmap", 9, 2) == [expected, names[2], names[9]]
    assert page.evaluate("byId('heatmap').data[0].z[2][9]") == d

    click(page, "heatmap", 9, 2)
    assert panel(page, f"Nearest to {names[2]}") == neighbors(names[2])
    lit = page.evaluate("byId('map').data[1].selectedpoints")
    assert [names[k] for k in lit] == [names[2], *(row[0] for row in neighbors(names[2]))]

    click(page, "map", *page.evaluate("data.map.map(along => along[7])"))
    assert panel(page, f"Nearest to {names[7]}") == neighbors(names[7])
    assert page.evaluate("byId('heatmap').layout.shapes.map(box => [box.y0, box.y1])")[0] == [6.5, 7.5]

    click(page, "tree", 0, 4, "xaxis2")
    first = panel(page, f"Nearest to {names[4]}")[0][0]
    page.locator("#panel-rows button").first.click()
    assert panel(page, f"Nearest to {first}") == neighbors(first)

    fork = page.evaluate("data.tree.spans").index([0, 5])
    click(page, "tree", *page.evaluate("k => ['x', 'y'].map(axis => byId('tree').data[2][axis][k])", fork))
    assert panel(page, "A branch of 6") == [[name, family[names[0]]] for name in names[:6]]

    page.keyboard.press("Escape")
    assert panel(page, "Closest pairs")[0][2] == f"{D.values[D.values > 0].min():#.4g}"
    assert not page.evaluate("byId('heatmap').layout.shapes?.length")


def test_any_column_colours_the_map_and_the_tree_and_a_phone_fits(show):
    D = families()
    page = show(D)
    table = D.metadata.loc[row_names(page)]

    def fills(selector):
        return page.locator(selector).last.locator(".point").evaluate_all("points => points.map(p => p.style.fill)")

    assert page.locator("#color option").all_text_contents() == ["family", "accuracy", "note", "neurons", "nothing"]
    for column, legend in {"note": "checkedno value", "accuracy": "0.50.9no value", "family": "ab"}.items():
        page.select_option("#color", label=column)
        colors = fills("#map .trace:has(.point)")
        assert colors == fills("#tree .trace:has(.point)")
        pairs = set(zip(colors, map(str, table[column]), strict=True))
        assert len(pairs) == len(set(colors)) == table[column].nunique(dropna=False)
        assert page.text_content("#legend") == legend

    page.set_viewport_size({"width": 400, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 400 && byId('counts').layout.width < 400")


def test_labels_stay_text(show):
    D = replace(families(labels=AWKWARD), warnings=tuple(AWKWARD))
    page = show(D, metadata={AWKWARD[1]: AWKWARD[:5] * 2, "__proto__": AWKWARD})
    labels = page.evaluate("data.labels")
    assert sorted(labels) == sorted(AWKWARD)
    short = {label for label in AWKWARD if len(label) <= 28}
    assert short <= set(row_names(page))
    written = {name for name, _, _ in page.evaluate("data.mapNames")} - {""}
    assert any("<" in name for name in written)
    assert written == set(page.locator("#map .textpoint text").all_text_contents())
    assert short & set(AWKWARD[:5]) <= set(page.locator("#legend .key").all_text_contents())
    assert page.locator("#cautions li").all_text_contents()[: len(AWKWARD)] == AWKWARD
    assert page.locator("#inventory td:first-child").all_text_contents() == AWKWARD
    assert point_at(page, "heatmap", 0, labels.index(AWKWARD[1]))[:2].count(AWKWARD[1]) == 1
    for label in AWKWARD[:4]:
        page.fill("#find", label)
        page.keyboard.press("Enter")
        assert len(panel(page, f"Nearest to {label}")) == 5
    assert page.locator("main img, main b, main br, main script, main a[href], main text a").count() == 0
    assert page.evaluate("window.ran") is None


@pytest.mark.parametrize("case", ["two", "all zero"])
def test_degenerate_collections_are_drawn(show, case):
    D = DEGENERATE[case]()
    page = show(D)
    names = row_names(page)
    assert len(names) == page.locator("#map .point").count() == len(D)
    click(page, "heatmap", 0, 1)
    assert len(panel(page, f"Nearest to {names[1]}")) == min(5, len(D) - 1)


def test_2000_networks_can_be_searched_and_zoomed_until_they_have_names(show, tmp_path):
    D = cloud(2000, dimensions=2)
    page = show(D)
    assert (tmp_path / "report.html").stat().st_size < 13e6
    assert page.locator("#map .point").count() == 2000
    assert not row_names(page)

    page.fill("#find", "1234")
    page.keyboard.press("Enter")
    nearest = D["n1234"].drop("n1234").nsmallest(5)
    assert panel(page, "Nearest to n1234") == [[name, f"{d:#.4g}"] for name, d in nearest.items()]

    page.evaluate(
        "Plotly.relayout('heatmap', {'xaxis.range': [99.5, 119.5], 'yaxis.range': [1519.5, 1499.5]}).then(() => 0)"
    )
    page.wait_for_function("() => document.querySelectorAll('#heatmap .ytick').length === 20")
    assert page.evaluate("byId('tree').layout.yaxis.range") == [1519.5, 1499.5]
    value, row, column = point_at(page, "heatmap", 110, 1503)
    assert row == row_names(page)[3]
    assert value == f"{D.loc[row, column]:.3f}"
