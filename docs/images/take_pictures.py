"""Takes the pictures in this folder from the demo's reports: `python -m docs.images.take_pictures`."""

import io
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright
from rich.console import Console
from rich.terminal_theme import MONOKAI

import gpuprobe
from benchmarks.fleet import write_fleet
from gpuprobe.api.demo import write_demo
from gpuprobe.cli.main import run
from gpuprobe.reports.terminal.live import screen

WIDTH = 1240

# Each picture, and the command of its report on the index. A picture ends with the first chart, or the flame graph.
PICTURES = (
    ("bench", "report h200"),
    ("profile", "report profile-gpt-h200"),
    ("gpus", "compare h200"),
    ("before-after", "compare profile-norms-before"),
)


def take(page: Page, name: str) -> None:
    page.wait_for_selector("html[data-ready]", state="attached")
    page.mouse.move(0, 0)
    page.locator(".banner").evaluate_all("banners => banners.forEach(banner => banner.remove())")
    box = page.locator(".chart, .flame").first.bounding_box()
    clip = {"x": 0, "y": 0, "width": WIDTH, "height": box["y"] + box["height"] + 14}
    page.screenshot(path=Path(__file__).with_name(f"{name}.png"), clip=clip, full_page=True)


def take_terminal(page: Page) -> None:
    """The last screen of the recorded watch."""
    console = Console(file=io.StringIO(), record=True, width=103)
    console.print(screen(gpuprobe.load("watch-h100").document, [], console.width, 24))
    style = "display: inline-block; margin: 0; padding: 18px; font: 15px/1.35 'DejaVu Sans Mono', monospace"
    frame = f'<pre style="{style}; color: {{foreground}}; background: {{background}}">{{code}}</pre>'
    page.set_content(console.export_html(theme=MONOKAI, code_format=frame, inline_styles=True))
    page.locator("pre").screenshot(path=Path(__file__).with_name("watch.png"))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        index = write_demo(Path(folder)).index
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 800})
        page.set_default_timeout(120_000)
        for name, command in PICTURES:
            page.goto(index.as_uri())
            page.get_by_text(f"gpuprobe {command}").first.click()
            take(page, name)
        fleet, report = Path(folder, "generated"), Path(folder, "fleet.html")
        fleet.mkdir()
        write_fleet(fleet, nodes=16, gpus=8, planted=3)
        run(["compare", str(fleet), "--fail-on", "5%", "-o", str(report)])
        page.goto(report.as_uri())
        take(page, "fleet")
        take_terminal(page)


if __name__ == "__main__":
    main()
