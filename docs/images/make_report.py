"""Makes the pictures of the demo's pages: `python docs/images/make_report.py [THE DEMO'S FOLDER]`."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

WIDTH = 1200


def glassmind(*arguments: str) -> None:
    command = [sys.executable, "-c", "from glassmind_platform.cli import main; main()", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def photograph(page: Page, name: str, down_to: str, margin: int = 20) -> None:
    page.mouse.move(0, 0)
    bottom = page.locator(down_to).first.evaluate("each => each.getBoundingClientRect().bottom + scrollY")
    clip = {"x": 0, "y": 0, "width": WIDTH, "height": bottom + margin}
    page.screenshot(path=Path(__file__).with_name(f"{name}.png"), full_page=True, clip=clip)  # type: ignore[arg-type]


def main() -> None:
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        sys.exit("Chromium is not on the PATH.\nInstall it, and run this again.")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        home, file = [*sys.argv[1:], folder][0], Path(folder, "report.html")
        if home == folder:
            glassmind("demo", "--home", home)
        glassmind("report", "--home", home, "--out", str(file))
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": WIDTH, "height": 800}, device_scale_factor=1.5)
        page.goto(file.as_uri())
        photograph(page, "overview", "#all-claims .card")
        page.click(".urgent a")
        photograph(page, "claim", ":target .history")
        page.click(":target .example a")
        page.emulate_media(color_scheme="dark")
        photograph(page, "episode", ":target .turn.first + .turn", 0)


if __name__ == "__main__":
    main()
