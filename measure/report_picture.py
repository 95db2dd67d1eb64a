"""Take the README's picture of a run's report: python measure/report_picture.py RUN OUT.png"""

import argparse
from pathlib import Path

from report_browsers import chromium

from sspe.front.report import render
from sspe.store.folder import Run

WIDTH, MARGIN = 1040, 24


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--dark", action="store_true")
    given = parser.parse_args()
    with Run(given.run, reader=True) as run, chromium() as browser:
        page = browser.new_page(
            viewport={"width": WIDTH, "height": 800},
            device_scale_factor=1.5,
            color_scheme="dark" if given.dark else "light",
            offline=True,
        )
        page.set_content(render(run))
        last = page.locator("#score").bounding_box()
        assert last
        height = last["y"] + last["height"] + MARGIN
        page.screenshot(
            path=given.out, full_page=True, clip={"x": 0, "y": 0, "width": WIDTH, "height": height}
        )


if __name__ == "__main__":
    main()
