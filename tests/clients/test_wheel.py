"""TFIO_FS_FSSPEC, from a wheel installed in a new virtual environment."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from support.pages import ROOT


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs code there, and gives what it prints. The other packages are borrowed from here."""
    home = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", home]
    subprocess.run(build, cwd=ROOT, check=True)
    venv.create(home / "venv")
    program, (wheel,) = home / "venv/bin/python", home.glob("*.whl")
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    install = ["-m", "pip", "--python", program, "install", "--no-deps", "--no-index", wheel]
    subprocess.run([sys.executable, *install], env=inherited, cwd=home, check=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": home / "venv"}))
    (packages / "z_borrowed.pth").write_text(sysconfig.get_path("purelib"))

    def run(code, **variables):
        done = subprocess.run(
            [program, "-c", code],
            env=inherited | variables,
            cwd=home,
            capture_output=True,
            text=True,
        )
        return (done.stdout + done.stderr).strip()

    assert run("import tfio_fs; print(tfio_fs.__file__)").startswith(str(packages))
    return run


OURS = "[name for name in sys.modules if 'tfio' in name]"


@pytest.mark.parametrize("variables", [{}, {"TFIO_FS_FSSPEC": ""}])
def test_nothing_changes_for_someone_who_did_not_ask(python, variables):
    code = f"import sys, fsspec, pandas; print(type(fsspec.filesystem('s3')).__module__, {OURS})"
    assert python(code, **variables) == "s3fs.core []"


def test_nothing_is_imported_before_it_is_needed(python):
    code = """
import sys
print('fsspec' in sys.modules, 'pandas' in sys.modules)
import fsspec
fsspec.filesystem('memory')
print('tfio_fs.adapter' in sys.modules, type(fsspec.__loader__).__name__)
"""
    assert python(code, TFIO_FS_FSSPEC="s3") == "False False\nFalse SourceFileLoader"


@pytest.mark.parametrize(
    "first",
    ["", "import s3fs", "from tfio_fs import as_fsspec", "importlib.util.find_spec('fsspec')"],
)
def test_the_named_schemes_are_served_whatever_is_imported_first(python, s3, first):
    s3.put("f", b"data")
    code = f"""
import importlib.util
{first}
import fsspec
print(fsspec.open('{s3.uri}/f').open().read(), type(fsspec.filesystem('s3a')).__module__)
"""
    found = python(code, TFIO_FS_FSSPEC=" S3://, ", TFIO_FS_S3_ENDPOINT=s3.endpoint)
    assert found == "b'data' s3fs.core"


def test_fsspec_s_own_variables_apply(python, s3):
    s3.put("f", b"data")
    code = f"import fsspec; print(fsspec.filesystem('s3a').cat('s3a://{s3.name}/f'))"
    assert python(code, TFIO_FS_FSSPEC="s3,s3a", FSSPEC_S3_ENDPOINT_URL=s3.endpoint) == "b'data'"


def test_a_scheme_that_only_fsspec_has_is_refused(python):
    found = python("import fsspec; fsspec.filesystem('zip')", TFIO_FS_FSSPEC="zip")
    assert found.endswith("take it out of TFIO_FS_FSSPEC")


def test_what_is_no_scheme_is_refused(python):
    assert python("import fsspec", TFIO_FS_FSSPEC="1").endswith("as in 's3,s3a', not ['1']")
