"""Both pages lay the shipped `detail`'s heat map over the large view."""

import pytest
from playwright.sync_api import expect

import handful
from tests import plates

SPOT = plates.PLACES[1]
# Where on the page's picture the map is reddest, as shares of its sides.
PEAK = """(canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let [total, x, y] = [0, 0, 0];
    for (let at = 0; at < data.length / 4; at++) {
        const weight = data[4 * at + 3] > 140;
        [total, x, y] = [total + weight, x + weight * (at % canvas.width), y + weight * Math.floor(at / canvas.width)];
    }
    return [x / total / canvas.width, y / total / canvas.height, canvas.width / canvas.height];
}"""


@pytest.fixture
def photos(tmp_path):
    (good := tmp_path / "photos" / "examples" / "good").mkdir(parents=True)
    for seed in range(4):
        plates.part(seed).save(good / f"{seed}.png")
    plates.part(9, "spot", SPOT).save(tmp_path / "photos" / "spot.png")
    return tmp_path / "photos"


def assert_shows_the_spot(screen):
    screen.card("spot.png").click()
    screen.press(" ")
    heat = screen.page.get_by_role("img", name="Where it differs")
    expect(heat).to_have_js_property("width", 1024, timeout=30_000)
    assert heat.evaluate(PEAK) == pytest.approx([*SPOT, plates.WIDTH / plates.HEIGHT], abs=0.04)
    assert heat.bounding_box() == screen.page.get_by_role("img", name="spot.png").bounding_box()
    screen.page.get_by_label("Show the heat map").uncheck()
    expect(heat).to_be_hidden()


def test_the_labelling_page(visit, serve):
    served = serve(handful.load("detail", "cpu"))
    served.script.label({f"examples/good/{seed}.png": "good" for seed in range(4)})
    screen = visit(served.url)
    screen.saved()
    assert_shows_the_spot(screen)


def test_the_playground(visit, server, photos):
    screen = visit(f"{server.url}/playground")
    screen.settle()
    screen.choose_model("detail")
    screen.drop("[data-zone=examples]", photos / "examples")
    expect(screen.page.locator("[data-class]").first).to_be_visible()
    screen.drop("[data-zone=pile]", photos / "spot.png")
    expect(screen.page.locator(".card[data-source=model]")).to_be_visible(timeout=60_000)
    assert_shows_the_spot(screen)
