"""The conformance suite passes what is right, fails what is wrong, and says why."""

import os
import re
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path
from textwrap import dedent
from xml.etree import ElementTree

import pytest

from tfio_fs.testing import servers

TESTS = Path(__file__).parent
EXAMPLE = TESTS.parent / "examples" / "sqlite_plugin"
GUIDE = (TESTS.parent / "docs" / "plugins.md").read_text()
BLOCKS = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
# Importing the mutants would register their schemes in this process.
MUTANTS = {
    name.lower(): case
    for case, name in re.findall(
        r'@mutant\("(.*)"\)\nclass (\w+)', (TESTS / "support" / "mutants.py").read_text()
    )
}
QUICK = ["--page-size=5", "--examples=5"]


def python(directory, *args, **variables):
    variables["PYTHONPATH"] = os.pathsep.join([str(TESTS), str(EXAMPLE)])
    return subprocess.run(
        [sys.executable, *args],
        cwd=directory,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


class Run:
    """`tfio-fs conformance`, from `directory`. `plugin` is the text of a --plugin module."""

    def __init__(self, directory, *args, plugin=None, **variables):
        if plugin:
            (directory / "mine.py").write_text("import tfio_fs\n" + dedent(plugin))
            args += ("--plugin=mine",)
        self._xml = directory / "cases.xml"
        command = ["-m", "tfio_fs", "conformance", "-q", f"--junitxml={self._xml}", *args]
        done = python(directory, *command, **variables)
        self.status, self.output = done.returncode, done.stdout

    def cases(self, scheme):
        """(outcome, area, the failure's text) for each case."""
        for case in ElementTree.parse(self._xml).iter("testcase"):
            facts = {p.get("name"): p.get("value") for p in case.iter("property")}
            if facts["tfio_scheme"] == scheme:
                outcome = "not offered" if "tfio_not_offered" in facts else "passed"
                ends = [(e.tag, e.text) for e in case if e.tag in ("failure", "error", "skipped")]
                outcome, text = ends[0] if ends else (outcome, "")
                yield outcome, facts["tfio_area"], text

    def count(self, scheme, area=None):
        return Counter(outcome for outcome, at, _ in self.cases(scheme) if area in (None, at))

    def failures(self, scheme):
        return [text for outcome, _, text in self.cases(scheme) if outcome == "failure"]


@pytest.fixture(scope="module")
def mutated(tmp_path_factory):
    chosen = " or ".join(f"([{scheme} and {case})" for scheme, case in MUTANTS.items())
    flags = ["--plugin=support.mutants", "--child-timeout=3", "-k", chosen]
    return Run(tmp_path_factory.mktemp("mutants"), *flags, *(f"--scheme={s}" for s in MUTANTS))


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    schemes = [
        f"--scheme={s}" for s in ("readonly", "listing", "unlisted", "plain", "fast", "flat")
    ]
    return Run(tmp_path_factory.mktemp("sound"), "--plugin=support.sound", *schemes, *QUICK)


@pytest.mark.parametrize("scheme", MUTANTS)
def test_mutant_is_caught_and_explained(mutated, scheme):
    failures = mutated.failures(scheme)
    assert failures, mutated.output[-3000:]
    for text in failures:
        assert re.match(r"rule: +\S.*\ncall: +\S.*\nexpected: \S.*\nhappened: \S", text), text


def test_mutants_fail_the_run(mutated):
    assert mutated.status == 1
    assert len(MUTANTS) >= 25


def test_failure_shows_the_plugins_own_line(mutated):
    [text] = mutated.failures("missingiskeyerror")
    assert "expected: NOT_FOUND\nhappened: KeyError" in text
    assert "raise KeyError(path)" in text


def test_model_failure_is_shrunk(mutated):
    [text] = mutated.failures("removesemptiedparent")
    calls = re.findall(r"^    (\w+)\(", text.partition("raised at:")[0], re.MULTILINE)
    assert calls[0] == "given"
    assert 2 <= len(calls) <= 3


def test_what_the_mutants_derive_from_passes(sound):
    assert sound.status == 0, sound.output
    assert set(sound.count("fast")) == {"passed"}
    assert sound.count("fast", "upstream") == {"passed": 104}
    assert sound.count("fast", "denial") == {"passed": 2}


def test_what_is_lacking_is_counted_as_not_offered(sound):
    assert set(sound.count("readonly", "reads")) == {"passed"}
    assert set(sound.count("readonly", "listing")) == {"not offered"}
    assert set(sound.count("listing", "listing")) == {"passed"}
    assert set(sound.count("listing", "writes")) == {"not offered"}
    assert set(sound.count("unlisted", "writes")) == {"passed", "not offered"}
    assert set(sound.count("plain", "fastpaths")) == {"not offered"}
    assert not sound.count("flat", "denial")


def test_a_run_that_exercises_nothing_fails(tmp_path):
    run = Run(tmp_path, "--plugin=support.sound", "--scheme=readonly", "-k", "test_fs_writes")
    assert set(run.count("readonly")) == {"not offered"}
    assert run.status == 1
    assert "nothing was exercised on 'readonly'" in run.output


EMPTY = """
class Empty(tfio_fs.FileSystem):
    def stat(self, path):
        raise tfio_fs.UnimplementedError("no")
    read = stat
tfio_fs.register_scheme("empty", Empty())
"""
LOADED = "import tfio_fs.testing as t; t.register_hooks('empty', load=lambda files: 'empty://')"


def test_an_empty_plugin_fails(tmp_path):
    run = Run(tmp_path, "--scheme=empty", "-k", "test_case", plugin=EMPTY + LOADED)
    assert run.status == 1
    assert set(run.count("empty")) == {"failure"}
    assert "rule:     What is not offered is UNIMPLEMENTED" in run.output


def test_a_hook_cannot_skip_the_scheme(tmp_path):
    skipping = "import pytest; " + LOADED.replace("'empty://'", "pytest.skip('no server')")
    run = Run(tmp_path, "--scheme=empty", plugin=EMPTY + skipping)
    assert run.status == 1
    assert "'empty' cannot run: no server" in run.output


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--scheme=nosuch", "unknown scheme 'nosuch'; the known schemes are '', 'empty', 'file'"),
        ("--scheme=s3://b", "not a scheme's name; the known schemes are"),
        ("--scheme=empty", "register_hooks('empty', load=...); the known schemes are"),
        ("--scheme=memory --root=memory://absent", "'memory' cannot run: NOT_FOUND"),
        ("--scheme=memory --root=s3://bucket", "'s3' is not being tested"),
        ("--plugin=nosuch", "No module named 'nosuch'"),
        ("--page-size=0", "invalid count value"),
    ],
)
def test_a_run_that_cannot_start_says_why(tmp_path, flags, message):
    run = Run(tmp_path, *flags.split(), plugin=EMPTY)
    assert run.status not in (0, 5)
    assert message in run.output


def test_table_under_xdist_and_as_markdown(tmp_path):
    flags = ["--scheme=", "--scheme=memory", "-k", "upstream", "-n2", "--markdown=table.md"]
    (tmp_path / "root").mkdir()
    run = Run(tmp_path, *flags, "--root=root")
    assert run.status == 0, run.output
    assert re.search(r"area +\(bare\) +memory\nupstream +104/0/0 +104/0/0\n", run.output)
    assert "\n| upstream | 104/0/0 | 104/0/0 |\n" in (tmp_path / "table.md").read_text()
    assert not list((tmp_path / "root").iterdir())


def test_root_keeps_to_its_own_prefix_and_cleans_up(tmp_path, s3):
    s3.put("area/mine", b"precious")
    flags = ["--scheme=s3", f"--root={s3.uri}/area", "-k", "Invalid or Dir or abort"]
    run = Run(tmp_path, *flags, **servers.dummy_environment(s3.proxy.url))
    assert run.status == 0, run.output
    assert s3.requests
    assert s3.keys() == ["area/mine"]
    assert s3.get("area/mine") == b"precious"


def test_without_root_the_users_account_is_not_used(tmp_path, s3):
    account = servers.dummy_environment(s3.proxy.url) | {"AWS_PROFILE": "absent"}
    run = Run(tmp_path, "--scheme=s3", "-k", "RoundTrip or pickles", **account)
    assert run.status == 0, run.output
    assert not s3.requests


@pytest.mark.parametrize("protocol", ["file", "memory"])
def test_fsspec_stores_conform(tmp_path, protocol):
    plugin = f"tfio_fs.register_scheme('wrapped', tfio_fs.FsspecFileSystem({protocol!r}))"
    run = Run(tmp_path, "--scheme=wrapped", *QUICK, plugin=plugin)
    assert run.status == 0, run.output
    assert run.count("wrapped", "upstream") == {"passed": 104}


def test_from_an_authors_own_pytest_run(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = -k conformance\n")
    (tmp_path / "test_mine.py").write_text(
        dedent("""
        import tfio_fs
        from tfio_fs.testing.runner import main

        def test_conformance():
            tfio_fs.register_scheme("mine", tfio_fs.MemoryFileSystem)
            for area in ("upstream", "pickles"):
                assert main(["--scheme=mine", "-k", area]) == 0
        """)
    )
    done = python(tmp_path, "-m", "pytest", "-s")
    assert done.returncode == 0, done.stdout
    assert "104/0/0" in done.stdout


def test_without_the_extra_it_says_what_to_install(tmp_path):
    code = (
        "import sys; sys.modules['pytest'] = None; from tfio_fs.cli import main; sys.exit(main())"
    )
    done = python(tmp_path, "-c", code, "conformance")
    assert done.returncode == 2
    assert "needs pytest." in done.stdout
    assert "[conformance] @ git+" in done.stdout


def test_example_conforms_by_its_entry_point(tmp_path):
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    point = project["entry-points"]["tfio_fs.schemes"]["sqlite"]
    installed = tmp_path / "example-0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: example\nVersion: 0\n")
    (installed / "entry_points.txt").write_text(f"[tfio_fs.schemes]\nsqlite = {point}\n")
    run = Run(tmp_path, "--scheme=sqlite", *QUICK)
    assert run.status == 0, run.output
    assert run.count("sqlite", "upstream") == {"passed": 104}


def guide_block(marker):
    [block] = [block for block in BLOCKS if marker in block]
    return block


def test_guide_builds_the_example():
    code = guide_block("class SqliteReader") + "\n\n" + guide_block("class SqliteFileSystem")
    assert code == (EXAMPLE / "tfio_fs_sqlite.py").read_text().partition("\n\n")[2]
    assert re.search(r"```toml\n(.*?)```", GUIDE, re.DOTALL)[1] in (
        (EXAMPLE / "pyproject.toml").read_text()
    )


def test_guides_read_only_step_conforms(tmp_path):
    plugin = guide_block("class SqliteReader") + guide_block("def load(")
    run = Run(tmp_path, "--scheme=shelf", *QUICK, plugin=plugin)
    assert run.status == 0, run.output
    assert set(run.count("shelf", "reads")) == {"passed"}
