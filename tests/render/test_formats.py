"""Text from the program stays text, and each format keeps to its limits."""

import copy
import io
import os
import shutil
import xml.etree.ElementTree as ET
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support import DATA, PROVABLE

from hangcheck.model import codec
from hangcheck.model.diagnosis import Link
from hangcheck.model.snapshot import Frame, Thread
from hangcheck.render import formats, github, html, junit, markdown, text

SAMPLE = codec.loads((DATA / "format-1.json").read_text())
PIECES = [
    "\x1b[2J", "\n::error::x", "##[error]", "```", "`", "</details>", "<script>alert(1)</script>",
    "[a](http://b)", "![", "@all", "\x00", "\udce9", "]]>", "\r", "|", "%0A", "[bold]", " ",
    "\n\n# h", "\u202e",
]  # fmt: skip
HOSTILE = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)


def tainted(words):
    report = copy.deepcopy(SAMPLE)
    diagnosis, process = report.diagnosis, report.snapshot.processes[0]
    report.output = report.script = diagnosis.summary = process.threads[0].name = words
    report.command = process.argv = diagnosis.fixes = report.snapshot.notes = [words]
    diagnosis.blame.file = diagnosis.chain[0].label = diagnosis.chain[0].text = words
    diagnosis.blame.context = {diagnosis.blame.line: words}
    process.threads[0].frames[0].source = process.threads[0].frames[0].function = words
    return report


def crowded(threads):
    report = copy.deepcopy(SAMPLE)
    report.output = "長い行\n" * 20_000
    report.snapshot.processes[0].threads += [
        Thread(
            n,
            f"worker-{n}",
            frames=[
                Frame(f"部品{n}.py", depth, f"step_{n}", user=True, source="x" * 150)
                for depth in range(1, 9)
            ],
        )
        for n in range(threads)
    ]
    return report


@given(HOSTILE)
def test_the_terminal_and_ci_runners_obey_nothing(words):
    shown = text.render(tainted(words), everything=True)
    assert all(c.isprintable() or c == "\n" for c in shown) and "##[" not in shown
    assert not any(line.lstrip().startswith("::") for line in shown.splitlines())
    annotation = github.annotation(tainted(words * 500), "/w", "/w")
    assert annotation.isprintable() and len(annotation) <= 4096 and "##[" not in annotation


@given(HOSTILE)
def test_markdown_keeps_its_shape(words):
    def shape(report):
        tokens = MarkdownIt("commonmark").parse(markdown.render(report))
        inline = {child.type for token in tokens for child in token.children or ()}
        return [token.type for token in tokens], inline - {"code_inline"}

    assert shape(tainted("a" + words)) == shape(tainted("a"))


@given(HOSTILE)
def test_junit_is_well_formed(words):
    root = ET.fromstring(junit.render(tainted(words)))
    assert len(root.findall(".//failure")) == 1
    assert set(root.attrib) <= {"name", "time", "tests", "failures", "errors"}  # The schema's.


@pytest.mark.slow
def test_size_limits():
    report = crowded(1000)
    page = markdown.render(report)
    assert 40_000 < len(page.encode()) <= 65_536 and "more stacks are in" in page
    assert len(text.render(report).splitlines()) < 30
    report.dumps["huge.txt"] = os.urandom(26 << 20).hex()
    data = formats.render(report, "zip")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        assert len(data) < 25_000_000 and "huge.txt" in archive.read("LEFT-OUT.txt").decode()


@pytest.mark.parametrize("used", [0, (1 << 20) - 100])
def test_github_actions(lab, used):
    summary = lab.path / "summary.md"
    summary.write_bytes(b"x" * used)
    env = {
        "GITHUB_ACTIONS": "true",
        "GITHUB_STEP_SUMMARY": str(summary),
        "GITHUB_WORKSPACE": str(lab.path.parent),
    }
    done = lab.run(PROVABLE, env=env)
    title = "hangcheck%3A stuck for good · lock-cycle"
    assert f"\n::error title={title},file={lab.path.name}/program.py,line=7::" in done.err
    assert ("lock-cycle" in summary.read_text()) == (not used)


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    browser_path = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser_path:
        assert not os.environ.get("CI"), "Chromium should have been installed"
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=browser_path, args=["--disable-background-networking"]
        )
        yield browser.new_page()
        browser.close()


@pytest.mark.slow
def test_the_page_in_chromium(page, tmp_path):
    events = []
    page.on("request", lambda request: events.append(request.url))
    for name in ("dialog", "pageerror"):
        page.on(name, events.append)
    for name, report in (("hostile", tainted("".join(PIECES))), ("crowded", crowded(1000))):
        (tmp_path / f"{name}.html").write_text(html.render(report))
        page.goto((tmp_path / f"{name}.html").as_uri())
        assert page.locator("script").count() == 1
    assert events == [(tmp_path / f"{name}.html").as_uri() for name in ("hostile", "crowded")]
    page.keyboard.press("/")
    page.keyboard.type("step_777")
    assert page.locator(".stack:visible").count() == 1
    node = page.locator("svg a").last
    node.focus()
    page.keyboard.press("Enter")
    page.wait_for_selector(f"{node.get_attribute('href')}[open] > summary:focus")
    colours = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


def test_only_a_ring_is_drawn_as_one():
    report = copy.deepcopy(SAMPLE)
    ring = [Link("a"), Link("b", 0), Link("a", 1, back=0)]
    report.diagnosis.chain = [*ring, Link("client"), Link("b", 3, back=1)]
    page = html.render(report)
    assert (page.count('class="edge ring"'), page.count('class="edge"')) == (1, 2)
