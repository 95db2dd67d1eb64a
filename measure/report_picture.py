"""Take the README's picture of a run's report: python measure/report_picture.py RUN OUT.png"""

import argparse
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from sspe.front.report import render
from sspe.store.folder import Run

QUIET = ["--disable-background-networking", "--disable-component-update", "--no-pings"]
WIDTH, MARGIN = 1040, 24


@contextmanager
def chromium() -> Iterator[Browser]:
    """The `chromium` on PATH, or else Playwright's own."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--dark", action="store_true")
    given = parser.parse_args()
    with Run(given.run) as run, chromium() as browser:
        page = browser.new_page(
            viewport={"width": WIDTH, "height": 800},
            device_scale_factor=1.5,
            color_scheme="dark" if given.dark else "light",
            offline=True,
        )
        page.set_content(render(run))
        audits = page.locator("#audits").bounding_box()
        assert audits
        height = audits["y"] + audits["height"] + MARGIN
        page.screenshot(
            path=given.out, full_page=True, clip={"x": 0, "y": 0, "width": WIDTH, "height": height}
        )


if __name__ == "__main__":
    main()
