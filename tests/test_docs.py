"""Each page's Python and `jaxheur` lines run, in order, in an empty folder."""

import functools
import inspect
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import jaxheur as jh
from jaxheur.cli.main import main

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
EFFORT = 0.02  # The examples' searches are cut short, to keep the suite quick.


def examples(page):
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            yield text
        else:
            lines = text.replace("\\\n", " ").splitlines()
            yield from (
                shlex.split(x, comments=True)[1:] for x in lines if x.startswith("jaxheur ")
            )


PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if any(examples(page))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("fit", "identify"):
        monkeypatch.setattr(
            jh, name, functools.partial(getattr(jh, name), effort=EFFORT), raising=False
        )
    namespace = {"__name__": __name__}
    for example in examples(page):
        if isinstance(example, str):
            exec(compile(example, page.name, "exec"), namespace)
        else:
            effort = ["--effort", str(EFFORT)] if example[0] in ("fit", "identify") else []
            assert main(example + effort) == 0, example


def test_the_api_page_lists_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in jh.__all__ if not re.search(rf"`{name}\b", text)] == []


def test_the_library_loads_nothing_slow():
    program = (
        "import sys, jaxheur as jh; assert 'jax' not in sys.modules;"
        "jh.minimize, jh.trials, jh.annealing, jh.Elman, jh.load, jh.benchmarks.pendulum;"
        "print(*{'matplotlib', 'pandas', 'scipy.stats', 'sklearn', 'duckdb'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


def test_every_public_function_has_a_readable_signature():
    """A name that is imported only for type checking must not make `inspect` raise."""
    functions = [x for name in jh.__all__ if inspect.isfunction(x := getattr(jh, name))]
    assert all(inspect.signature(x).return_annotation != inspect.Signature.empty for x in functions)
