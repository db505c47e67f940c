"""Running the conformance suite from any directory."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

_INSTALL = """\
tfio-fs conformance needs {missing}. Install the extra from where you got tfio-fs:
    pip install '/path/to/checkout[conformance]'
    pip install 'tfio-fs[conformance] @ git+URL'"""


def _suite() -> Path:
    package = Path(__file__).parent.parent
    shipped = package / "_conformance"
    return shipped if shipped.is_dir() else package.parent / "conformance"


def main(args: Sequence[str]) -> int:
    """Run the suite in this process, and return pytest's exit status."""
    if missing := [name for name in ("pytest", "hypothesis") if find_spec(name) is None]:
        print(_INSTALL.format(missing=" and ".join(missing)), file=sys.stderr)
        return 2
    import pytest

    suite = _suite()
    # No project's settings, conftest files or module names may affect the run.
    apart = ["-c", os.devnull, f"--rootdir={suite}", f"--confcutdir={suite}"]
    apart += ["--import-mode=importlib", "-p", "no:cacheprovider"]
    apart += ["--assert=plain"]  # the cases have no asserts, and rewriting Hypothesis is slow
    return int(pytest.main([str(suite), *apart, "-p", "tfio_fs.testing.plugin", *args]))
