"""The SVG flame graph in a real browser, drawn from stores whose stacks are known."""

import contextlib
import os
import shutil
import sqlite3
import tempfile
from xml.etree import ElementTree

import pytest

from harness import REPOSITORY, Recording, wait_for

webdriver = pytest.importorskip("selenium.webdriver", reason="needs python3-selenium")

TEMPLATE = REPOSITORY / "tests" / "profiles" / "version-1"
SVG = "{http://www.w3.org/2000/svg}"
LONG = "simulation::detail::Solver::advance_by_one_rather_long_step(double, int)"
HOSTILE = [
    "</title></g><script>document.documentElement.id='run'</script>",
    "<img xmlns='http://www.w3.org/1999/xhtml' src='x' onerror='alert(1)'/>",
    '" onclick="alert(1)" ]]> &amp; <!--',
    "漢字" * 60,
    "T<" * 2000 + "first>",
    "T<" * 2000 + "second>",
]
# Microseconds by stack.
JOB = {
    ("main", "compute", LONG): 2_000_000,
    ("main", "compute", "recurse", "recurse", "recurse"): 1_000_000,
    ("main", "compute", "operator()"): 2_000_000,
    ("main", "MPI_Wait", "poll"): 3_000_000,
    ("main", "setup"): 1_989_000,
    ("main", "small"): 10_000,
    ("main", "small", "tiny"): 1_000,
}


def record_stacks(directory, stacks):
    """Makes a recording of one thread with just these stacks, out of a real one."""
    (template,) = TEMPLATE.glob("*.db")
    (directory / "data").mkdir()
    with contextlib.closing(sqlite3.connect(shutil.copy(template, directory / "data"))) as db:
        (thread,) = db.execute("SELECT thread FROM totals").fetchone()
        emptied = "modules functions locations source_lines gpu_operations stacks blocks totals"
        for table in emptied.split():
            db.execute(f"DELETE FROM {table}")
        db.execute("INSERT INTO modules (id, kind, path) VALUES (1, 'native', '/lib/libjob.so')")
        functions, nodes = {}, {}
        for stack, microseconds in stacks.items():
            node = None
            for name in stack:
                function = functions.setdefault(name, len(functions) + 1)
                node = nodes.setdefault((node, function), len(nodes) + 1)
            db.execute(
                "INSERT INTO totals VALUES (?1, ?2, 1, 1, ?3, ?3, ?3)",
                (thread, node, 1000 * microseconds),
            )
        for name, number in functions.items():
            db.execute("INSERT INTO functions VALUES (?, 1, ?, ?)", (number, name, "MPI_" in name))
            db.execute("INSERT INTO locations VALUES (?1, 1, ?1, ?1)", (number,))
        db.executemany(
            "INSERT INTO stacks VALUES (?, ?, ?, NULL)",
            ((node, parent, function) for (parent, function), node in nodes.items()),
        )
        db.commit()
    return Recording(directory)


@pytest.fixture(scope="module")
def draw(scratch):
    def make(stacks):
        directory = scratch()
        path = directory / "flame.svg"
        path.write_text(record_stacks(directory, stacks).export("svg"), encoding="utf-8")
        return path

    return make


@pytest.fixture(scope="module")
def browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not program or not driver:
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync disable-dev-shm-usage"
    flags += " no-sandbox" if os.geteuid() == 0 else ""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        for flag in [*flags.split(), f"user-data-dir={profile}"]:
            options.add_argument(f"--{flag}")
        service = webdriver.chrome.service.Service(driver)
        with webdriver.Chrome(service=service, options=options) as started:
            yield started


class Page:
    """What a user sees, and does with mouse and keyboard."""

    READ_FRAMES = """
        const box = (element) => element?.getBoundingClientRect().toJSON();
        return Array.from(document.querySelectorAll("g.frame"), (frame) => ({
            name: (frame.querySelector("title") ?? document.querySelector("#tooltip div"))
                .textContent.split("\\n")[0],
            label: frame.querySelector("text")?.textContent ?? "",
            labelRight: box(frame.querySelector("text"))?.right ?? 0,
            fill: getComputedStyle(frame.querySelector("rect")).fill,
            ...box(frame.querySelector("rect")),
        })).filter((frame) => frame.width > 0)"""

    def __init__(self, browser, path, width=1200):
        self.browser = browser
        self.set_window(width)
        browser.get(path.as_uri())

    def set_window(self, width):
        metrics = {"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def element(self, name):
        return self.browser.find_element("css selector", f"#{name}")

    def text(self, name):
        return self.element(name).get_property("textContent")

    def frames(self):
        return self.browser.execute_script(self.READ_FRAMES)

    def names(self):
        return {frame["name"] for frame in self.frames()}

    def frame(self, name):
        return next(frame for frame in self.frames() if frame["name"] == name)

    def share(self, name):
        """Of the graph's width, as drawn."""
        return pytest.approx(self.frame(name)["width"] / self.frames()[0]["width"], abs=0.003)

    def mouse_to(self, x, y):
        actions = webdriver.ActionChains(self.browser, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(x, y)
        return actions

    def mouse_on(self, name):
        frame = self.frame(name)
        return self.mouse_to(round(frame["x"] + frame["width"] / 2), int(frame["y"]) + 8)

    def click(self, name):
        self.mouse_on(name).click().perform()

    def press(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()

    def search(self, query):
        self.element("search").click()
        self.element("search").send_keys(webdriver.Keys.CONTROL, "a")
        self.press(query)
        return self.text("matched")

    def tooltip(self, name):
        self.mouse_on(name).perform()
        return self.browser.execute_script(
            'return Array.from(document.querySelectorAll("#tooltip div"), (l) => l.textContent)'
        )

    def is_in_window(self, name):
        return self.browser.execute_script(
            """const box = arguments[0].getBoundingClientRect();
               return box.width > 0 && box.top >= 0 && box.left >= 0
                   && box.bottom <= innerHeight && box.right <= innerWidth""",
            self.element(name),
        )

    def assert_labels_fit(self):
        for frame in self.frames():
            assert not frame["label"] or frame["labelRight"] <= frame["right"] + 0.5, frame


@pytest.fixture
def show(browser, draw):
    yield lambda stacks, **options: Page(browser, draw(stacks), **options)
    assert browser.get_log("browser") == []


def test_values_are_those_of_the_folded_stacks(draw):
    root = ElementTree.parse(draw(JOB)).getroot()
    values = {
        frame.find(f"{SVG}title").text.split("\n")[0]: int(frame.get("data-value"))
        for frame in root.iterfind(f".//{SVG}g[@class='frame']")
    }
    assert int(root.get("data-total")) == sum(JOB.values())
    assert values == {
        name: sum(time for stack, time in JOB.items() if name in stack)
        for stack in JOB
        for name in stack
    }


def test_frames_are_as_wide_as_their_share_and_stand_on_their_callers(show):
    page = show(JOB)
    assert (page.share("compute"), page.share("MPI_Wait")) == (0.5, 0.3)
    assert page.frame("poll")["bottom"] <= page.frame("MPI_Wait")["top"]
    assert page.frame("poll")["x"] == page.frame("MPI_Wait")["x"]
    assert page.text("legend") == "functionMPI callinside MPI"
    assert len({page.frame(name)["fill"] for name in ("main", "MPI_Wait", "poll")}) == 3


def test_a_click_zooms_and_reset_goes_back(show):
    page = show(JOB)
    before = page.frames()
    assert not page.element("reset").is_displayed()
    page.click("compute")
    assert page.names() == {"main", "compute", LONG, "recurse", "operator()"}
    assert (page.share("compute"), page.share(LONG), page.share("recurse")) == (1, 0.4, 0.2)
    assert page.frame("main")["y"] == before[0]["y"]
    page.assert_labels_fit()
    page.click("recurse")
    assert page.names() == {"main", "compute", "recurse"}
    page.element("reset").click()
    assert page.frames() == before


def test_zooming_reveals_what_was_too_narrow(show):
    page = show(JOB | {("main", "small"): 39_000})
    assert "tiny" not in page.names()
    page.click("small")
    assert page.share("tiny") == 0.025
    assert page.frame("small")["label"] == "small"
    page.press(webdriver.Keys.ESCAPE)
    assert "tiny" not in page.names()


def test_labels_follow_zoom_and_window(show):
    page = show(JOB)
    assert page.frame(LONG)["label"].startswith("Solver::advance")
    assert page.frame(LONG)["label"].endswith("…")
    for width in 500, 3000:
        page.set_window(width)
        wait_for(lambda width=width: abs(page.frames()[0]["width"] - width) < 60)
        page.assert_labels_fit()
    assert page.frame(LONG)["label"] == LONG
    page.set_window(1200)
    wait_for(lambda: page.frame(LONG)["label"] != LONG)
    page.click(LONG)
    assert page.frame(LONG)["label"] == LONG


def test_search_marks_frames_and_gives_their_share(show):
    page = show(JOB)
    before = page.frame("poll")["fill"]
    assert page.search("POLL") == "Matched 30.0%"
    assert page.frame("poll")["fill"] != before
    assert page.search("recurse") == "Matched 10.0%", "nested matches count once"
    assert page.search("operator()") == "Matched 20.0%"
    assert page.search("/^(poll|compute)$/") == "Matched 80.0%"
    assert page.search("tiny") == "Matched <0.1%", "hidden frames count too"
    assert page.search("[main]") == "No match"
    assert page.search("/(/") == "Not a regular expression"
    page.click("compute")
    page.press("/", "recurse")
    assert page.text("matched") == "Matched 10.0% of all, 20.0% of this view"
    page.press(webdriver.Keys.ESCAPE)
    assert (page.text("matched"), page.frame("poll")["fill"]) == ("", before)


def test_a_tooltip_gives_name_module_time_and_share(show):
    page = show(JOB)
    assert page.tooltip("MPI_Wait") == ["MPI_Wait", "libjob.so, MPI call", "3.00 s (30.0%)"]
    assert page.tooltip("setup")[2] == "1.99 s (19.9%), self 1.99 s (19.9%)"
    assert page.is_in_window("tooltip")
    page.mouse_to(5, 5).perform()
    assert not page.element("tooltip").is_displayed()


def test_hostile_names_stay_text(show):
    page = show({("main", name): 1000 for name in HOSTILE})
    assert page.names() == {"main", *HOSTILE}
    for name in HOSTILE:
        assert page.tooltip(name)[0] == name
        assert page.is_in_window("tooltip")
        page.click(name)
        page.assert_labels_fit()
        assert name.startswith(page.frame(name)["label"].removesuffix("…"))
        page.press(webdriver.Keys.ESCAPE)
    assert page.search("</title>") == "Matched 16.7%"
    assert len(page.browser.find_elements("css selector", "script, img, [onclick], #run")) == 1


def test_a_deep_graph_opens_at_its_roots_and_keeps_its_controls(show):
    page = show({("main", *(f"level{i}" for i in range(511))): 1000, ("main", "other"): 1000})
    assert page.is_in_window("all") and page.is_in_window("search")
    page.browser.execute_script("scrollTo(0, 0)")
    wait_for(lambda: page.is_in_window("search"))
    page.click("level510")
    assert page.share("level510") == 1
    assert page.tooltip("level510")[0] == "level510"
    assert page.is_in_window("tooltip")


def test_a_huge_graph_leaves_out_frames_and_keeps_its_totals(show):
    stacks = {("main", f"group{i % 4}", f"leaf{i}"): 1 for i in range(40_000)}
    page = show(stacks | {("main", "hot"): 10_000})
    assert len(page.browser.find_elements("css selector", "g.frame")) == 6
    assert (page.share("hot"), page.share("group3")) == (0.2, 0.2)
    assert page.text("all") == "all: 50.0 ms, with 40,000 frames too small to draw"
    assert page.search("group") == "Matched at least 80.0%"
    assert page.search("leaf") == "No match among the frames drawn"


def test_it_is_readable_without_scripts(browser, draw):
    path = draw(JOB | {("main", name): 1_000_000 for name in HOSTILE})
    with_scripts = Page(browser, path).frames()
    browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    try:
        page = Page(browser, path)
    finally:
        browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})
    assert not browser.find_elements("css selector", "#search")
    page.assert_labels_fit()
    assert page.frame("compute")["label"] == "compute"
    for plain, fitted in zip(page.frames(), with_scripts, strict=True):
        assert plain["label"][:5] == fitted["label"][:5]
        for side in "x", "y", "width":
            assert plain[side] == pytest.approx(fitted[side], abs=0.1)


def test_an_empty_graph_says_so(show):
    page = show({})
    assert "no samples" in page.text("empty")
    assert page.is_in_window("empty")
