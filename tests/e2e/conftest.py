"""What a whole session shares: its PyTorch recordings, and a browser for our SVG and HTML."""

import os
import tempfile

import pytest

import samples
from environments import chromium


def pytest_configure(config):
    """Workers inherit the variable. Set it yourself to keep recordings between sessions."""
    if "CUTRACE_TEST_RECORDINGS" not in os.environ:
        directory = tempfile.TemporaryDirectory(prefix="cutrace-recordings-")
        config.add_cleanup(directory.cleanup)
        os.environ["CUTRACE_TEST_RECORDINGS"] = directory.name
    os.makedirs(os.environ["CUTRACE_TEST_RECORDINGS"], exist_ok=True)


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    count = sum(samples.ABSENT in str(report.longrepr) for report in skipped)
    if count:
        terminalreporter.write_line(
            f"{count} skipped for want of real GPU traces in {samples.TRACES}. "
            "CUTRACE_TEST_TRACES names another folder.",
            yellow=True,
        )


@pytest.fixture(scope="session")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="scripts/test installs playwright")
    executable = chromium()
    with api.sync_playwright() as playwright:
        instance = playwright.chromium.launch(executable_path=executable)
        yield instance
        instance.close()


@pytest.fixture
def page(browser):
    """A page that fails its test on a console error, an exception, a dialog or any request.

    Our outputs stand alone, so the only thing that it may fetch is the file that it is sent to.
    """
    problems = []

    def on_console(message):
        if message.type == "error":
            problems.append(f"console error: {message.text}")

    def on_dialog(dialog):
        problems.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    def on_request(request):
        opened = request.is_navigation_request() and request.url.startswith("file:")
        if not opened and not request.url.startswith(("data:", "blob:")):
            problems.append(f"request: {request.url}")

    context = browser.new_context(viewport={"width": 1280, "height": 800}, offline=True)
    context.on("request", on_request)
    tab = context.new_page()
    tab.on("console", on_console)
    tab.on("dialog", on_dialog)
    tab.on("pageerror", lambda error: problems.append(f"exception: {error}"))
    yield tab
    context.close()
    assert not problems, "\n".join(problems)
