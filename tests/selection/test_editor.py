import httpx
import numpy as np
import pytest

from eyestream_selection.layout import PUPIL_SLICE, ROLES
from eyestream_selection.project import DRAFTS, Project
from eyestream_selection.selecting import select
from eyestream_selection.shapes import Shapes
from projects import editor


@pytest.fixture(scope="module")
def project(clip, tmp_path_factory):
    path = tmp_path_factory.mktemp("editor") / "project"
    [first, *_] = select([clip], path, 4, method="uniform")
    (path.parent / "private.png").write_bytes(first.read_bytes())
    (first.parent / "link.png").symlink_to(path.parent / "private.png")
    return Project.open(path)


@pytest.fixture(scope="module")
def address(project):
    with editor(project.path) as address:
        yield address


@pytest.fixture
def page(browser, address):
    with browser.new_context(viewport={"width": 1200, "height": 760}) as context:
        page = context.new_page()
        page.goto(address)
        page.wait_for_selector(".handle")
        yield page


def drag(page, part, index, to):
    handle = page.locator(f"[data-part={part}][data-index='{index}']")
    handle.hover()
    page.mouse.down()
    target = page.evaluate("([x, y]) => new DOMPoint(x, y).matrixTransform(stage.getScreenCTM()).toJSON()", to)
    page.mouse.move(target["x"], target["y"], steps=3)
    page.mouse.up()


def accept(page, count):
    page.keyboard.press("Enter")
    page.get_by_text(f"{count} of 4 accepted").wait_for()


def test_what_is_dragged_and_accepted_becomes_the_label(page, project, tmp_path):
    page.mouse.move(700, 380)
    before = page.get_attribute("#stage", "viewBox")
    page.mouse.wheel(0, 100)
    page.wait_for_function("before => stage.getAttribute('viewBox') != before", arg=before)
    page.locator("#contrast").fill("1.5")
    assert page.locator("#picture").evaluate("picture => picture.style.filter") == "brightness(1) contrast(1.5)"
    moves = [("corners", 0, [25, 100]), ("corners", 1, [165, 100]), ("upper", 1, [95, 50]), ("lower", 1, [95, 125])]
    for move in [
        *moves,
        ("pupil", 0, [90, 88]),
        ("pupil", 1, [110, 88]),
        ("pupil", 2, [90, 100]),
        ("pupil", 0, [30, 30]),
    ]:
        drag(page, *move)
    page.keyboard.press("Control+z")
    page.screenshot(path=tmp_path / "editor.png")
    assert project.labels() == []
    accept(page, 1)
    [labels] = project.labels()
    shapes = Shapes.through(labels.points, ROLES)
    np.testing.assert_allclose([shapes.centre, shapes.radius, shapes.stretch], [[90 + 88j], [16], [4]], atol=0.3)
    np.testing.assert_allclose(
        [shapes.on_lid(lid, np.zeros(1))[0, 0] for lid in range(2)], [95 + 50j, 95 + 125j], atol=0.3
    )
    assert len(project.read_table(labels.folder, DRAFTS)) == 3

    page.keyboard.press("1")
    page.locator("[data-point='4']").click(button="right")
    accept(page, 2)
    page.reload()
    page.locator("#frames li").first.click()
    page.get_by_text(": accepted").wait_for()
    accept(page, 2)
    page.get_by_text(": a draft").wait_for()
    [again] = project.labels()
    np.testing.assert_array_equal(again.points[0], labels.points[0])
    assert np.flatnonzero(np.isnan(again.points[1, :, 0])).tolist() == [4, *range(48)[PUPIL_SLICE]]


def test_only_its_own_page_can_use_the_editor(address, project):
    root, label = address.rsplit("/", 2)[0], [[1, 1]] * 48
    tables = [path.read_bytes() for path in project.path.rglob("*.csv")]
    with httpx.Client(trust_env=False) as client:
        assert root.startswith("http://127.0.0.1:") and len(client.get(f"{address}frames").json()["frames"]) == 4
        assert client.put(f"{root}/guess/frames/3/label", json=label).status_code == 404
        assert (
            client.put(f"{address}frames/3/label", json=label, headers={"Origin": "http://other.test"}).status_code
            == 403
        )
        assert client.put(f"{address}frames/3/label", json=label, headers={"Host": "other.test"}).status_code == 400
        assert client.put(f"{address}frames/3/label", json=label[1:]).status_code == 400
        for path in ("frames/4/picture", "%2e%2e/server.py", "..%2f..%2fproject.py"):
            assert client.get(address + path).status_code == 404
    assert tables == [path.read_bytes() for path in project.path.rglob("*.csv")]
