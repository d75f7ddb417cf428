"""Makes lineage.png, the demo's lineage graph: `python docs/images/make_lineage.py`."""

import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from support.browser import browser_page
from support.servers import glassmind_ui

IMAGE = Path(__file__).with_name("lineage.png")
_RED = "[class*=minimalAssetNodeBox][style*=accent-red]"
_LOADING = "[class*=minimalAssetNodeBox][style*=border-default]"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder, "demo")
        demo = [sys.executable, "-m", "glassmind_platform.cli", "demo", "--home", str(home)]
        subprocess.run(demo, check=True, stdout=subprocess.DEVNULL)
        with (
            glassmind_ui(home) as daemon,
            browser_page(viewport={"width": 1900, "height": 1240}, device_scale_factor=1.25) as page,
        ):
            page.set_default_timeout(120_000)
            page.goto(daemon.greeting["lineage"])
            page.get_by_text("claim_evaluations", exact=True).last.wait_for()
            page.get_by_role("button", name="Hide navigation").click()
            page.reload()  # So that the graph fits the room that this has made.
            page.get_by_text("claim_evaluations", exact=True).last.wait_for()
            page.get_by_role("button", name="panel_show_right", exact=True).click()
            page.locator(_RED).wait_for()
            page.locator(_LOADING).first.wait_for(state="detached")
            page.mouse.move(300, 900)  # The graph is fitted with its top edge under the search bar.
            page.mouse.down()
            page.mouse.move(400, 945, steps=5)
            page.mouse.up()
            page.screenshot(path=IMAGE)


if __name__ == "__main__":
    main()
