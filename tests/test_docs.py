import re
import subprocess
import sys

import pytest
from support import pages

import tfio_fs

RUNNABLE = [
    page
    for page in pages.PAGES
    if (pages.blocks(page, "python") or page.name == "cli.md")
    and not pages.needs_heavy_clients(page)
]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    pages.run(page, tmp_path)


def test_the_quickstart_shows_out_of_range_and_cache_hits():
    script = pages.ROOT / "examples" / "quickstart.py"
    shown = subprocess.run(
        [sys.executable, script], check=True, capture_output=True, text=True
    ).stdout
    assert shown.count("OUT_OF_RANGE, with the bytes b'89'") == 3
    assert re.search(r"hits=[1-9]", shown)


@pytest.mark.parametrize("page", pages.PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_has_every_name_and_setting():
    text = (pages.ROOT / "docs" / "api.md").read_text()
    names = [*tfio_fs.__all__, *tfio_fs.Env().settings._fields]
    assert [name for name in names if not re.search(rf"\b{name}\b", text)] == []


def test_ci_runs_the_readmes_test_command():
    command = pages.blocks(pages.ROOT / "README.md", "sh")[0].splitlines()[-1]
    assert "pytest" in command
    assert command in (pages.ROOT / ".ci" / "run").read_text()
