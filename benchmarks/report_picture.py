"""Remakes docs/images/report.png: `python -m benchmarks.report_picture`."""

import io
import shutil
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import nonmarkov as nm
from nonmarkov.report.page import as_page

if __name__ == "__main__":
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1000, "height": 700}, device_scale_factor=1.5)
        tab.set_content(as_page(nm.solve("tiger")))
        picture = Image.open(io.BytesIO(tab.screenshot(full_page=True))).convert("RGB")
    target = Path(__file__).parents[1] / "docs" / "images" / "report.png"
    picture.quantize(128, Image.Quantize.MAXCOVERAGE).save(target, optimize=True)
