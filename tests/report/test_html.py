import json
import os
import re
import shutil
import subprocess
from html import unescape

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import coreset
from coreset.report.charts import render_svg
from coreset.report.document import Line, LineChart
from tests.refusals import refused

QUICK = {"encoder": "pca", "cache": False, "latent_dim": 2}
ODD = ["<script>x</script>", "[red]", r"$\frac$ & $", "_日本 \"'"]
# The page forbids scripts, so another one holds it in a frame of a given width and looks at it from outside.
PROBE = """<iframe src="page.html" style="width: %dpx; border: 0" onload="
  const page = this.contentDocument, texts = name => [...page.querySelectorAll(name)].map(node => node.textContent);
  document.body.textContent = JSON.stringify({
    width: page.documentElement.scrollWidth, scripts: texts('script'), titles: texts('h3'), cells: texts('td'),
    labels: texts('svg text'), narrowest: Math.min(...[...page.querySelectorAll('svg')].map(node => node.clientWidth)),
  })"></iframe>"""
FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"


def odd_table(seed, shares):
    rng = np.random.default_rng(seed)
    levels = rng.choice(["<i>a</i>", *ODD[1:]], 400, p=shares)
    return pd.DataFrame({ODD[0]: levels, ODD[2]: rng.normal(size=400), "x" * 300: rng.normal(size=400)})


@pytest.fixture(scope="module")
def comparison():
    return coreset.compare(odd_table(0, [0.25] * 4), odd_table(1, [0.7, 0.1, 0.1, 0.1]), **QUICK)


@pytest.fixture(scope="module")
def page_path(comparison, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "page.html"
    comparison.report(path)
    return path


@pytest.mark.parametrize("width", [360, 1_280])
def test_in_a_browser_the_page_fits_and_users_text_stays_text(page_path, tmp_path, width):
    browser = shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("no Chromium on PATH")
    shutil.copy(page_path, tmp_path)
    (tmp_path / "probe.html").write_text(PROBE % width)
    flags = [*FLAGS.split(), "--disable-component-update", "--allow-file-access-from-files", "--dump-dom"]
    flags += [
        f"--user-data-dir={tmp_path / 'profile'}",
        *["--no-sandbox"] * (hasattr(os, "geteuid") and not os.geteuid()),
    ]
    shown = subprocess.run([browser, *flags, (tmp_path / "probe.html").as_uri()], capture_output=True, timeout=120)
    seen = json.loads(unescape(re.search(r"<body>(.*)</body>", shown.stdout.decode(), re.DOTALL)[1]))
    assert seen["width"] <= width
    assert seen["narrowest"] > 240
    assert not seen["scripts"]
    assert {ODD[0], ODD[2]} <= set(seen["titles"]) & set(seen["cells"])
    assert {"<i>a</i>", *ODD[1:]} <= set(seen["labels"])


def test_a_page_refers_to_nothing_outside_it_and_a_notebook_shows_the_same(comparison, page_path):
    page = page_path.read_text("utf-8")
    assert not re.search(r"https?:|<script|(src|href)=\"(?!data:|#)", page)
    assert comparison._repr_html_() in page
    assert comparison.verdict in unescape(page)
    with refused("--force"):
        comparison.report(page_path)


def test_the_page_of_785_columns_is_under_2_mb(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 200, 785))
    coreset.compare(pixels[0], pixels[1] // 2, encoder="pca", cache=False).report(tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 2e6


def test_a_selections_page_has_its_trials_a_map_and_the_chosen_images(tmp_path):
    rng = np.random.default_rng(0)
    for index in range(40):
        Image.fromarray(rng.integers(0, 256, (9, 9, 3), np.uint8)).save(tmp_path / f"{index}.png")
    selection = coreset.select(tmp_path, 6, embed="pixels", **QUICK)
    page = unescape(selection._repr_html_())
    assert page.index("random rows to match") < page.index(">random</text>") < page.index("Latent axes")
    assert "The coreset beside the random trials" in page
    assert "40 rows of the full dataset and 6 of the coreset" in page
    assert re.findall(r'<img src="data:image/jpeg[^>]* title="([^"]*)"', page) == selection.rows.column(0).to_pylist()


def test_a_line_chart_names_each_line_and_fills_a_band_for_those_with_errors():
    lines = [Line("_a $1 or $2", [1, 10], [3, 4], [1, 1]), Line("level", [10], [5])]
    svg = render_svg(LineChart("title", lines, "rows", "score", log_x=True))
    assert {"_a $1 or $2", "level", "rows", "score"} <= set(re.findall(r">([^<]+)</text>", svg))
    assert svg.count("fill-opacity: 0.18") == 1
