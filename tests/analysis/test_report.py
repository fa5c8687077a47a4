"""report.html, in a real browser."""

import io
import os
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import jointtrack
from jointtrack.analysis.report import page as report_page
from jointtrack.analysis.report import pictures
from jointtrack.pipeline.record import Recorder
from jointtrack.simulate.cells import simulate
from jointtrack.simulate.particles import Recording, simulate_particles

NAME = "<b>=1+1 <!--<script>{{ 7 }}.tif"


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def opened(browser, tmp_path):
    """Saves a result and opens its report, which must neither fail nor ask for any other file."""
    page, troubles = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: troubles.append(error.stack))
    page.on("request", lambda request: request.is_navigation_request() or troubles.append(request.url))

    def opened(result):
        result.save(tmp_path / "out")
        page.goto((tmp_path / "out/report.html").as_uri())
        page.wait_for_selector("[data-ready]")
        return page

    yield opened
    page.close()
    assert not troubles


@pytest.fixture(scope="module")
def linked(scene):
    masks = np.stack(list(scene[1].gold.values()))
    return jointtrack.track(scene[0], masks=masks, pixel_size=0.5, frame_interval=600)


def seek(page, place, frame):
    page.fill("#slider", str(place))
    expect(page.locator("#screen")).to_have_attribute("data-frame", str(frame))


def on_screen(page, shape, y, x):
    box = page.locator("#screen").bounding_box()
    scale = min(box["height"] / shape[0], box["width"] / shape[1])
    return {
        "x": box["width"] / 2 + (x + 0.5 - shape[1] / 2) * scale,
        "y": box["height"] / 2 + (y + 0.5 - shape[0] / 2) * scale,
    }


def pixels(locator):
    return np.array(Image.open(io.BytesIO(locator.screenshot())).convert("RGB"), int)


def test_player_shows_each_cell_where_it_is_and_tells_of_the_one_clicked(opened, linked):
    page, shape = opened(linked), linked.masks.shape[1:]
    last = len(linked.masks) - 1
    daughter = linked.table.query("frame == @last and generation == 1").iloc[0]
    page.fill("#trail", "0")
    seek(page, last, last)

    screen = pixels(page.locator("#screen"))
    page.click("#screen", position=(centre := on_screen(page, shape, daughter.y, daughter.x)))

    assert screen[int(centre["y"]), int(centre["x"])].min() > np.median(screen) + 50
    rows, columns = np.nonzero(np.ptp(screen[8:-8, 8:-8], axis=2) > 40)
    inside = np.argwhere(linked.masks[last])
    corner = on_screen(page, shape, *inside.max(axis=0) + 0.5)
    assert (rows.max() + 8, columns.max() + 8) == pytest.approx((corner["y"], corner["x"]), abs=3)
    expect(page.locator("#chosen")).to_have_text(f"Track {daughter.track_id}")
    expect(page.locator("#details")).to_contain_text(f"Mothertrack {daughter.parent_id}")
    expect(page.locator("#details")).to_contain_text(f"Speed (µm/min){daughter.speed_um_per_min:.3g}")
    expect(page.locator("#trees h3")).to_have_text([f"Lineage {daughter.lineage_id} 3 tracks"])
    assert page.locator("#charts h3").all_inner_texts() == [
        *("Count", "Area µm²", "Mean intensity", "Elongation", "Speed µm/min")
    ]

    page.click("#play")
    expect(page.locator("#screen")).not_to_have_attribute("data-frame", str(last))


def test_names_and_warnings_stay_text(opened, linked):
    recorder = Recorder()
    recorder.warnings.append(f"Check {NAME}")

    page = opened(replace(linked, source=replace(linked.source, name=NAME), recorder=recorder))

    assert page.inner_text(".notice") == f"Check {NAME}"
    assert page.inner_text("h1") == NAME and page.title().startswith(NAME)


def test_a_doubtful_particle_is_shown_and_leads_to_its_frame(opened):
    movie = simulate_particles("vesicle", Recording(snr=4, frames=8, shape=(128, 128)))[0]
    result = jointtrack.track(movie, tracker="particles")
    row = result.table.query("frame == 5 and not interpolated").index[0]
    result.table[["p_object", "p_link"]] = 1.0
    result.table.loc[row, "p_object"] = 0.25
    page = opened(result)

    card = page.locator(".decision")
    crop = pixels(card.locator(".stage").nth(1))
    card.click()

    expect(card).to_contain_text("25%")
    assert crop[len(crop) // 2, len(crop) // 2].min() > np.median(crop) + 50
    expect(page.locator("#screen")).to_have_attribute("data-frame", "5")
    expect(page.locator("#chosen")).to_have_text(f"Track {result.table.track_id[row]}")


def test_a_track_that_ends_in_the_open_is_questioned(opened, linked):
    masks = linked.masks.copy()
    masks[6:] = 0
    page = opened(jointtrack.track(None, masks=masks))

    card = page.locator(".decision", has_text="Does this track end here?").first

    assert card.locator(".stage").all_inner_texts() == ["frame 4", "frame 5", "frame 6"]
    crops = pixels(card.locator(".crops"))
    before, _, after = crops[len(crops) // 2, [crops.shape[1] * at // 6 for at in (1, 3, 5)], 2]
    assert before > after + 30


def test_a_large_movie_is_thinned_and_shrunk_to_fit(opened, linked, monkeypatch):
    monkeypatch.setattr(report_page, "_FRAMES", 7)
    monkeypatch.setattr(pictures, "_BYTES", 12_000)
    page, cell = opened(linked), linked.table.query("frame == 12").iloc[0]

    seek(page, 6, 12)
    page.click("#screen", position=on_screen(page, linked.masks.shape[1:], cell.y, cell.x))

    expect(page.locator("#player .hint")).to_contain_text(
        "one frame in 2; the tables hold all. Frames are shrunk"
    )
    expect(page.locator("#chosen")).to_have_text(f"Track {cell.track_id}")


def volumes_without_a_movie():
    return jointtrack.track(None, masks=np.stack(list(simulate("cells3d", frames=3)[1].gold.values())))


def points_far_from_the_origin():
    walks = np.random.default_rng(0).normal(size=(8, 5, 2)).cumsum(axis=0) + np.arange(5)[:, None] * 50 - 9000
    table = pd.DataFrame(walks.reshape(-1, 2), columns=["y", "x"]).assign(frame=np.repeat(range(8), 5) + 1000)
    return jointtrack.track(table, tracker="particles")


@pytest.mark.parametrize("make", [volumes_without_a_movie, points_far_from_the_origin])
def test_objects_are_drawn_without_a_movie(opened, make):
    page = opened(make())

    assert (np.ptp(pixels(page.locator("#screen")), axis=2) > 40).sum() > 50


def test_empty_result_says_so(opened):
    page = opened(jointtrack.track(None, masks=np.zeros((2, 16, 16), np.uint16)))

    page.click("#screen")

    expect(page.locator(".notice")).to_have_text("No cells were found in this movie.")
