"""Draw the README's picture: the top of the report on one replayed log. Needs Playwright, and Chromium on PATH."""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from langgraph_ctxgc.replay import replay


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("--out", type=Path, default=Path("docs/report.png"))
    args = parser.parse_args()
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = Path(folder, "report.html")
        replay(args.log).runs[0].save_report(report)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 900}, device_scale_factor=1.5)
        page.goto(report.as_uri())
        page.check("#whole")
        top, bottom = page.locator("#tiles").bounding_box(), page.locator("section").first.bounding_box()
        assert top and bottom
        height = bottom["y"] + bottom["height"] - top["y"] + 28
        page.screenshot(path=args.out, clip={"x": 0, "y": top["y"] - 14, "width": 1100, "height": height})


if __name__ == "__main__":
    main()
