"""The site and the report in Chromium, at a phone's width and a desktop's."""

import functools
import os
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from builder.history.jobs import log_beside
from builder.record import BundledLibrary
from tests.support.cli import rvwheels
from tests.support.history import failure, record, save
from tests.support.releases import Shop

HOSTILE = "<img src=x onerror=alert(1)>"
ERROR = "src/" + "deep/" * 25 + f"a.c:3:1: error: {HOSTILE} is undeclared"
FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


class QuietHandler(SimpleHTTPRequestHandler):
    extensions_map = SimpleHTTPRequestHandler.extensions_map | {".log": "text/plain"}

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """A workspace with its site and its report, on loopback."""
    shop = Shop(root := tmp_path_factory.mktemp("farm"))
    library = BundledLibrary(filename="libyaml-0f3a.so.2", package="libyaml", version="0.2.5", license="MIT")
    facts = {"image": {"name": "debian", "digest": f"sha256:{'ab' * 32}"}, "acceleration": {"used": "exact"}}
    shop.wheel("py-demo", "1.0", bundled=[library], **facts)
    shop.wheel("py-demo", "1.1", bundled=[library], **facts)
    shop.wheel("other")
    shop.publish()
    rvwheels("yank", "py-demo==1.1", "--reason", HOSTILE, cwd=root)
    rvwheels("index", "--out", "site", cwd=root)
    shutil.rmtree(shop.wheelhouse)

    failed = record("failed", version="2.0", hours_ago=3, failure=failure() | {"line": ERROR})
    log_beside(save(root, failed)).write_text(f"the whole log\n{ERROR}\n")
    save(root, record(version="1.0"), record(name="numpy", seconds=5000))
    save(root, *(record("failed", name="numpy", hours_ago=9) for _ in range(4)))
    rvwheels("report", "--html", "site/report.html", cwd=root)

    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(QuietHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/site"
        server.shutdown()


@pytest.fixture(scope="module")
def chromium():
    options = webdriver.ChromeOptions()
    # With both programs named, Selenium downloads neither.
    options.binary_location, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert driver, "install chromium and chromium-driver"
    for flag in (*FLAGS, *["--no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture(params=[375, 1280])
def browser(chromium, request):
    size = {"width": request.param, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    chromium.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    yield chromium
    assert [entry for entry in chromium.get_log("browser") if "favicon" not in entry["message"]] == []


def find(browser, selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def section(browser, title):
    return browser.find_element(By.XPATH, f"//section[starts-with(h2, '{title}')]")


def is_sound(browser):
    """The page is no wider than the window, and no text has become markup."""
    root = "document.documentElement"
    return browser.execute_script(
        f"return {root}.scrollWidth <= {root}.clientWidth && !document.images.length"
    )


def test_a_search_leads_to_a_package_whose_page_says_how_to_install_it_and_how_it_was_made(browser, address):
    browser.get(f"{address}/")
    find(browser, "#search").send_keys("Py_Demo")
    assert find(browser, "#count").text == "1 of 2 packages"
    assert not find(browser, "#no-match").is_displayed()
    browser.find_element(By.LINK_TEXT, "py-demo").click()

    assert find(browser, "h1").text == "py-demo 1.0"
    newest, older = section(browser, "1.1").text, section(browser, "1.0").text
    assert f"yanked {HOSTILE}" in newest
    for fact in (
        "CPython 3.13 · glibc 2.",
        "in the image debian",
        "emulated rv64gc",
        "libyaml-0f3a.so.2: MIT",
    ):
        assert fact in older
    assert ">=3.9" not in older
    assert is_sound(browser)

    browser.set_permissions("clipboard-read", "granted")
    for installer, start in (("pip", "pip install py-demo --"), ("uv", "uv pip install py-demo --")):
        command = find(browser, f"[data-installer={installer}]").text
        assert command.startswith(start) and command.endswith(f" --extra-index-url {address}/simple/")
        box = find(browser, f"pre:has([data-installer={installer}])")
        assert browser.execute_script("return arguments[0].scrollWidth <= arguments[0].clientWidth", box)
        button = find(browser, f"button[aria-label$=' {installer}']")
        button.click()
        WebDriverWait(browser, 30, 0.05).until(lambda _, button=button: button.text == "Copied")
        assert browser.execute_script("return navigator.clipboard.readText()") == command


def test_a_search_without_a_match_says_what_to_do_and_puts_only_a_name_into_a_command(browser, address):
    browser.get(f"{address}/?q=Left_Pad")
    assert "rvwheels build left-pad" in find(browser, "#no-match").text
    assert is_sound(browser)
    browser.get(f"{address}/?q=x;reboot")
    assert "rvwheels build NAME" in find(browser, "#no-match").text
    browser.find_element(By.LINK_TEXT, "Show all packages").click()
    assert find(browser, "#count").text == "2 packages"


def test_the_report_leads_from_what_fails_now_to_its_log(browser, address):
    browser.get(f"{address}/report.html")
    red, green = (find(browser, f".grid .{state}") for state in ("failed", "passed"))
    assert (red.text.split()[:2], green.text.split()[:2]) == (["2.0", "failed"], ["1.0", "passed"])
    assert red.value_of_css_property("background-color") != green.value_of_css_property("background-color")
    assert find(browser, "h2").text == "Failing now"
    assert "numpy" in section(browser, "Failed earlier").text
    assert find(section(browser, "Slowest builds"), "tbody tr").text.startswith("numpy==1.0 cp313 1h 23m")
    now = section(browser, "Failing now")
    assert f"build: {ERROR}" in now.text and "numpy" not in now.text
    # The error line is in view without scrolling sideways.
    place = find(now, "td.long").rect
    assert place["x"] + place["width"] <= browser.execute_script("return innerWidth")
    assert is_sound(browser)
    now.find_element(By.LINK_TEXT, "log").click()
    assert find(browser, "body").text.startswith("the whole log")


def test_the_search_is_in_sight_takes_a_requirement_and_survives_back(browser, address):
    browser.get(f"{address}/index.html")
    search = find(browser, "#search")
    assert search.rect["y"] < 300
    search.send_keys("Py_Demo[fast]==1.0")
    assert find(browser, "#count").text == "1 of 2 packages"
    find(browser, "#packages li:not([hidden]) a").click()
    browser.back()
    browser.refresh()
    assert find(browser, "#search").get_property("value") == "Py_Demo[fast]==1.0"


def test_copy_works_without_the_clipboard_of_secure_pages(browser, address):
    browser.get(f"{address}/packages/other/index.html")
    browser.execute_script(
        "delete Navigator.prototype.clipboard;"
        "addEventListener('copy', () => (window.copied = getSelection().toString()))"
    )
    find(browser, ".command button").click()
    assert browser.execute_script("return window.copied").startswith("pip install other")
