"""Times the HTML report of a run with about 20,000 rows: making it, loading it, and using its item browser.

    python benchmarks/html_rows.py [DATA]

It needs playwright, and chromium on PATH. DATA is recam1:dev unless given; its passages are long.
"""

import math
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from playwright.sync_api import Page, sync_playwright

import robustqa

ROWS, TRIALS = 20_000, 5
MODELS = ["overlap", "random"]
ATTACKS = ["shuffle", "add-sentence", "typos,field=passage", "shuffle-sentences"]  # all random, so repeats add rows
ACTIONS = {
    "clear the filters": "clear.click()",
    "search for a common word": "type(search, 'the')",
    "search for a word that is nowhere": "type(search, 'xylophonist')",
    "search for three words": "type(search, 'police said yesterday')",
    "filter to flips": "flipped.click()",
    "filter by attack": "type(attack, 'shuffle-sentences')",
    "open a whole page of rows": "for (const one of document.querySelectorAll('#rows summary')) one.click()",
}
# Until the frame after the action has been drawn.
TIMED = """async () => {
  const { search, flipped, attack, clear } = document.getElementById("filters").elements;
  const type = (field, value) => { field.value = value; field.dispatchEvent(new Event("input", { bubbles: true })); };
  const drawn = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  clear.click();
  clear.scrollIntoView();
  await drawn();
  const start = performance.now();
  ACTION;
  await drawn();
  return performance.now() - start;
}"""


def seconds_to_make(source: Path, file: Path) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "robustqa", "report", source, "-o", file], check=True, capture_output=True)
    return time.perf_counter() - start


def milliseconds_to_load(page: Page, file: Path) -> float:
    page.goto(file.as_uri())
    return page.wait_for_function("() => document.querySelector('#rows summary') && performance.now()").json_value()


def main(data: str = "recam1:dev") -> None:
    size = len(robustqa.load_items(data)) * len(MODELS)
    repeats = math.ceil((ROWS / size - 1) / len(ATTACKS))
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder, file = Path(name, "run"), Path(name, "report.html")
        run = robustqa.benchmark(data, MODELS, ATTACKS, repeats=repeats, out=folder)
        for source in (folder / "results.json", folder):
            seconds = median(seconds_to_make(source, file) for _ in range(TRIALS))
            print(f"report {source.name}: {seconds:.2f} s, {file.stat().st_size / 1e6:.2f} MB")
        print(f"{len(run.predictions):,} rows; items.jsonl has {(folder / 'items.jsonl').stat().st_size / 1e6:.1f} MB")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"]).new_page()
        print(f"load: {median(milliseconds_to_load(page, file) for _ in range(TRIALS)):.0f} ms")
        for label, action in ACTIONS.items():
            taken = median(page.evaluate(TIMED.replace("ACTION", action)) for _ in range(TRIALS))
            print(f"{label}: {taken:.0f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
