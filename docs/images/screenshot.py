"""Remake explorer.png, on a quiet machine. It needs the dev and models extras, and Chromium."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    file = Path(folder, "minilm.html")
    command = ["refcomp", "profile", "minilm", "--top", "0", "--html", file]
    subprocess.run([sys.executable, "-m", *command], check=True)
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1360, "height": 780}, color_scheme="light")
    page.goto(file.as_uri())
    timelines = page.locator("#predicted").bounding_box()
    clip = {"x": 0, "y": 0, "width": 1360, "height": timelines["y"] + timelines["height"] + 11}
    page.screenshot(path=Path(__file__).with_name("explorer.png"), full_page=True, clip=clip)
