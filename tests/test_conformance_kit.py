"""The conformance suite passes what is right, fails what is wrong, and says why."""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from functools import cached_property
from pathlib import Path
from textwrap import dedent
from xml.etree import ElementTree

import pytest

from tfio_fs.testing import register_hooks, servers

pytestmark = pytest.mark.slow

TESTS = Path(__file__).parent
ROOT = TESTS.parent
PLUGIN, DRIVER = ROOT / "examples" / "sqlite_plugin", ROOT / "examples" / "object_store_driver"
GUIDE = (ROOT / "docs" / "plugins.md").read_text()
BLOCKS = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
# Importing the mutants would register their schemes in this process.
SOURCE = (TESTS / "support" / "mutants.py").read_text()
MUTANTS = [name.lower() for name in re.findall(r"^@mutant\(.*\nclass (\w+)", SOURCE, re.MULTILINE)]
#: The sound classes that the mutants derive from.
BASES = "readonly listing plain fast flat objects optioned paged staged sparse shared connected"
QUICK = ["--page-size=5", "--examples=5"]


def python(directory, *args, **variables):
    variables["PYTHONPATH"] = os.pathsep.join(map(str, [ROOT, TESTS, PLUGIN, DRIVER]))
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

    @cached_property
    def _cases(self):
        return list(ElementTree.parse(self._xml).iter("testcase"))

    def cases(self, scheme):
        """(outcome, area, the failure's text) for each case."""
        for case in self._cases:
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


def schemes(names):
    return [f"--scheme={name}" for name in names]


@pytest.fixture(scope="module")
def mutated(tmp_path_factory):
    flags = ["-p", "support.pairing", "--child-timeout=3", "--page-size=5"]
    return Run(tmp_path_factory.mktemp("mutants"), *flags, *schemes(BASES.split() + MUTANTS))


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """The two examples stand for `plain`, and for `objects` in the other areas."""
    shapes = schemes(["readonly", "listing", "unlisted", "fast", "flat", "objects"])
    objects = "[objects and (conditions or metadata or history or signing or parts)"
    listing = "[listing and (test_fs_listing or names or outages or denial or Children or Match)"
    cases = f"not ([objects or [listing) or {objects} or {listing}"
    flags = ["--plugin=support.shapes", "-k", cases]
    return Run(tmp_path_factory.mktemp("sound"), *flags, *shapes, *QUICK)


@pytest.mark.parametrize("scheme", MUTANTS)
def test_mutant_is_caught_and_explained(mutated, scheme):
    failures = mutated.failures(scheme)
    assert failures, mutated.output[-3000:]
    for text in failures:
        assert re.match(r"rule: +\S.*\ncall: +\S.*\nexpected: \S.*\nhappened: \S", text), text


def test_mutants_fail_the_run(mutated):
    assert mutated.status == 1
    assert len(MUTANTS) == SOURCE.count("@mutant(")
    assert f"holds {len(MUTANTS)} filesystems" in (ROOT / "docs" / "conformance.md").read_text()


@pytest.mark.parametrize("scheme", BASES.split())
def test_without_its_bug_a_mutant_passes_its_case(mutated, scheme):
    assert "passed" in mutated.count(scheme)
    assert mutated.failures(scheme) == []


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
    for area in ("fastpaths", "writes", "outages", "threads", "versions", "fronts"):
        assert set(sound.count("fast", area)) == {"passed"}
    for area in ("conditions", "metadata", "history", "signing", "parts"):
        assert set(sound.count("objects", area)) == {"passed"}
    assert sound.count("fast", "upstream") == {"passed": 104}
    assert sound.count("fast", "denial") == {"passed": 2}


def test_what_is_lacking_is_counted_as_not_offered(sound):
    assert sound.count("readonly", "reads") == {"passed": 19, "not offered": 2}
    assert set(sound.count("readonly", "listing")) == {"not offered"}
    assert set(sound.count("listing", "listing")) == {"passed"}
    assert set(sound.count("readonly", "writes")) == {"not offered"}
    assert set(sound.count("unlisted", "writes")) == {"passed", "not offered"}
    assert set(sound.count("unlisted", "fastpaths")) == {"not offered"}
    assert set(sound.count("flat", "denial")) == {"not offered"}
    assert set(sound.count("flat", "outages")) == {"not offered"}
    assert set(sound.count("fast", "metadata")) == {"not offered"}
    assert set(sound.count("fast", "signing")) == {"not offered"}
    assert sound.count("readonly", "versions")["passed"] == 4


DECLINING = """
from support.shapes import Objects, register

@register
class Declining(Objects):
    def honours_conditions(self, key):
        return False

    def check(self, key, options):
        pass

    def list_object_versions(self, *args):
        raise NotImplementedError

    sign_url = list_object_versions
"""


def test_a_store_may_decline_a_feature_that_its_class_has(tmp_path):
    areas = "(conditions and not append) or history or signing"
    run = Run(tmp_path, "--scheme=declining", "-k", areas, plugin=DECLINING)
    assert run.status == 0, run.output
    assert run.count("declining", "conditions") == {"passed": 6, "not offered": 10}
    assert run.count("declining", "history") == {"passed": 1, "not offered": 5}
    assert run.count("declining", "signing") == {"not offered": 3}


def test_large_files_follow_the_flags(tmp_path):
    plugin = """
        from support.sound import Plain

        class Chunked(Plain):
            def write(self, path, data, exclusive):
                super().write(path, data[: 6_000_000], exclusive)  # it loses its second chunk

        tfio_fs.register_scheme("chunked", Chunked())
    """
    flags = ["--part-size=6000000", "--largest-file=7000000", "-k", "last_part or large_write"]
    run = Run(tmp_path, "--scheme=chunked", *flags, plugin=plugin)
    assert run.count("chunked") == {"failure": 1, "not offered": 2}
    assert "expected: 6000001 bytes" in run.output


def test_an_unknown_hook_is_refused():
    with pytest.raises(TypeError, match="no hook named 'outages'; the hooks are load, change"):
        register_hooks("mine", outages=print)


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
    run = Run(
        tmp_path, "--scheme=empty", "-k", "test_case and (Stat or Twice)", plugin=EMPTY + LOADED
    )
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


def test_slow_cases_run_once_for_a_filesystem(tmp_path):
    run = Run(tmp_path, *schemes(["memory", "ram", "file"]), "-k", "last_part or test_Close")
    assert run.status == 0, run.output
    assert [run.count(each).total() for each in ("memory", "ram", "file")] == [3, 1, 3]


def test_root_keeps_to_its_own_prefix_and_cleans_up(tmp_path, s3):
    s3.put("area/mine", b"precious")
    flags = ["--scheme=s3", f"--root={s3.uri}/area", "-k", "Invalid or (abort and small)"]
    run = Run(tmp_path, *flags, **servers.dummy_environment(s3.proxy.url))
    assert run.status == 0, run.output
    assert s3.requests
    assert s3.keys() == ["area/mine"]
    assert s3.get("area/mine") == b"precious"


def test_without_root_the_users_account_is_not_used(tmp_path, s3):
    account = servers.dummy_environment(s3.proxy.url) | {"AWS_PROFILE": "absent"}
    run = Run(tmp_path, "--scheme=s3", "-k", "RoundTrip or pickles or late_part", **account)
    assert run.status == 0, run.output
    assert set(run.count("s3")) == {"passed"}
    assert not s3.requests


def test_fsspec_stores_conform(tmp_path):
    plugin = """
        for protocol in ("file", "memory"):
            tfio_fs.register_scheme(f"on-{protocol}", tfio_fs.FsspecFileSystem(protocol))
    """
    cases = "not ([on-file and large)"  # which it hands to the local filesystem
    run = Run(tmp_path, *schemes(["on-file", "on-memory"]), "-k", cases, *QUICK, plugin=plugin)
    assert run.status == 0, run.output
    for scheme in ("on-file", "on-memory"):
        assert run.count(scheme, "upstream") == {"passed": 104}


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


@pytest.fixture
def quick_disk():
    """SQLite waits for the disk at each change."""
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as path:
        yield path


def test_examples_conform_by_their_entry_points(tmp_path, quick_disk):
    lines = ["[tfio_fs.schemes]"]
    for example in (PLUGIN, DRIVER):
        project = tomllib.loads((example / "pyproject.toml").read_text())["project"]
        lines += map(" = ".join, project["entry-points"]["tfio_fs.schemes"].items())
    installed = tmp_path / "example-0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: example\nVersion: 0\n")
    (installed / "entry_points.txt").write_text("\n".join(lines))
    # Neither takes a file in parts. tox's `wheel` runs the cases with large files too.
    places = {"TFIO_SQLITE": f"{quick_disk}/files", "TFIO_BLOBS": f"{quick_disk}/blobs"}
    run = Run(tmp_path, "--scheme=sqlite", "--scheme=blobs", "-k", "not large", *QUICK, **places)
    assert run.status == 0, run.output
    assert run.count("sqlite", "upstream") == run.count("blobs", "upstream") == {"passed": 104}
    for area in ("conditions", "metadata"):
        assert set(run.count("blobs", area)) == {"passed"}


def guide_block(marker):
    [block] = [block for block in BLOCKS if marker in block]
    return block


def test_guide_builds_the_examples():
    code = guide_block("class SqliteReader") + "\n\n" + guide_block("class SqliteFileSystem")
    assert code == (PLUGIN / "tfio_fs_sqlite.py").read_text().partition("\n\n")[2]
    toml = re.search(r"```toml\n(.*?)```", GUIDE, re.DOTALL)[1]
    assert toml in (PLUGIN / "pyproject.toml").read_text()
    driver = (DRIVER / "tfio_fs_blobs.py").read_text()
    assert guide_block("class BlobStore") == driver.partition("\n\n")[2]
    assert len(driver.splitlines()) < 80


def test_the_guides_steps_and_hooks_conform(tmp_path, quick_disk):
    cases = "[shelf and (test_fs_reads or test_fs_versions) or [flaky and outages"
    cases += " or [bulk and (parts and not copy or large and (conditions or writes))"
    flags = [*schemes(["shelf", "bulk", "flaky"]), "--largest-file=1000000000", "-k", cases]
    run = Run(tmp_path, *flags, *QUICK, plugin="\n".join(BLOCKS), TMPDIR=quick_disk)
    assert run.status == 0, run.output
    assert set(run.count("shelf", "reads")) == {"passed", "not offered"}
    assert run.count("shelf", "versions")["passed"] == 4
    assert set(run.count("bulk")) == {"passed"}
    assert run.count("flaky")["passed"] >= 7
