import dataclasses
import html
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from bs4 import BeautifulSoup

import jaxheur as jh
from jaxheur.cli.main import main

INPUT, OUTPUT = "<b>$u_{$ & 温", "</svg><i>$y$"
SECTIONS = ["verdict", "scores", "prediction", "residuals", "behaviour", "network", "search"]


def sections(soup):
    return [section["id"] for section in soup("section")]


@pytest.fixture(scope="module")
def page(dynamic, noisy_run):
    model = dataclasses.replace(dynamic(INPUT, [OUTPUT]), warnings=("<script>1</script>",))
    run = noisy_run(model, 1_000_000, name="<hr>.csv")
    return jh.report.page(model, test=run, command="jaxheur identify <hr>.csv")


def test_million_samples_give_a_small_page_that_needs_nothing_else(page):
    assert len(page.html.encode()) < 500_000
    assert sections(BeautifulSoup(page.html, "html.parser")) == [*SECTIONS, "repeat"]
    links = re.findall(r"""(?:href=|src=|url\()["']?([^"')]{5})""", page.html)
    assert links
    assert all(link.startswith(("#", "data:")) for link in links)
    assert html.escape(page.html) in page._repr_html_()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on PATH")
def test_chromium_shows_names_as_text_and_prints_the_page(page, tmp_path):
    page.save(tmp_path / "page.html")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--dump-dom"]
    flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags += [f"--user-data-dir={tmp_path}/profile", f"--print-to-pdf={tmp_path}/page.pdf"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = ["chromium", *flags, (tmp_path / "page.html").as_uri()]
    document = subprocess.run(command, capture_output=True, check=True, timeout=300).stdout
    soup = BeautifulSoup(document, "html.parser", from_encoding="utf-8")
    assert soup.h1.text == f"Model of {OUTPUT} from {INPUT}"
    assert not soup(["script", "i", "hr"])
    assert len(soup("svg")) == 6
    assert {INPUT, OUTPUT} <= {text.text for text in soup.select("#network svg text")}
    assert 2 <= len(re.findall(rb"/Type\s*/Page\b", (tmp_path / "page.pdf").read_bytes())) <= 5


def test_command_reports_on_a_model_that_overflows(static, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    static().save("m.json")
    rows = np.r_[np.random.default_rng(0).normal(size=(40, 3)), [[1e200, 0, 1], [np.nan, 0, 1]]]
    np.savetxt("t.csv", rows, delimiter=",", header="a,b,y", comments="")
    assert main(["score", "m.json", "t.csv", "--report", "my page.html"]) == 0
    soup = BeautifulSoup((tmp_path / "my page.html").read_bytes(), "html.parser")
    assert sections(soup) == [*SECTIONS, "repeat"]
    assert soup.select_one("#verdict")["class"] == ["poor"]
    assert "y diverges" in soup.text
    assert (
        soup.select_one("#repeat pre").text == "jaxheur score m.json t.csv --report 'my page.html'"
    )


def test_unscored_model_and_short_record_give_a_page(dynamic):
    model = dataclasses.replace(dynamic(), scores={}, front=(), history=())
    page = jh.report.page(model, training=jh.report.run(model, [1.0]))
    assert "untested" in page.html
    with pytest.raises(ValueError, match="another model"):
        jh.report.page(dynamic(), test=jh.report.run(model, [1.0]))


def test_model_shows_in_a_notebook(static):
    soup = BeautifulSoup(jh.report.model_html(static(y=OUTPUT)), "html.parser")
    assert [cell.text for cell in soup("td")[:3]] == [OUTPUT, "Validation", "0.02"]
    assert not soup("i")
