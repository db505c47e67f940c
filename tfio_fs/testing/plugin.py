"""The suite's flags, fixtures and summary. Load it with `-p tfio_fs.testing.plugin`.

It does nothing to a test that does not use its `site` fixture. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import os
import sys
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from tfio_fs import errors
from tfio_fs.env import default
from tfio_fs.logic import uri
from tfio_fs.testing import report
from tfio_fs.testing.checks import NotOffered, Violation, show
from tfio_fs.testing.sites import Site
from tfio_fs.testing.targets import CannotRun, Request, Target

_REQUEST = "conformance_request"
_ONCE = "once_per_filesystem"
_LIMITS = {
    "page_size": "the most names that the store lists in one page (default 1000)",
    "examples": "sequences of calls to compare with the reference model (default 30)",
    "child_timeout": "seconds after which a forked child counts as hung (default 60)",
    "part_size": "the bytes in each part, if the store cuts up files without a MultipartUpload",
    "largest_file": "the most bytes that the store can hold in one file",
}


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("tfio_fs", "tfio_fs conformance").addoption
    for name, metavar, text in [
        ("scheme", "SCHEME", "a scheme to test; empty is bare paths; by default, all registered"),
        ("root", "URI", "an existing directory where that URI's scheme may create files"),
        ("plugin", "MODULE", "a module to import first, which registers schemes or hooks"),
    ]:
        add(f"--{name}", dest=f"tfio_{name}", metavar=metavar, action="append", help=text)
    for name, text in _LIMITS.items():
        add("--" + name.replace("_", "-"), dest=f"tfio_{name}", metavar="N", type=count, help=text)
    add("--markdown", dest="tfio_markdown", metavar="FILE", help="write the final table there too")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{_ONCE}: not repeated on a second name of a filesystem")
    for module in config.option.tfio_plugin or ():
        if os.getcwd() not in sys.path:  # as with `python -m`
            sys.path.insert(0, os.getcwd())
        try:
            importlib.import_module(module)
        except Exception as error:
            raise pytest.UsageError(f"--plugin={module}: {error!r}") from error
    run = _Run(config)
    config.pluginmanager.register(run, "tfio_fs-conformance-run")
    if config.option.tfio_scheme or config.option.tfio_root:
        run.requests  # noqa: B018  (a wrong flag fails at once)


def _known() -> str:
    return f"the known schemes are {', '.join(map(repr, default.schemes()))}"


def _by_default() -> list[str]:
    """Not the web, which has no directories, nor a second name for a built-in filesystem."""
    left_out = ("http", "https", "local", "ram", "s3a", "s3n")
    return [s for s in default.schemes() if s not in left_out or default.origin(s) != "built in"]


def _request(item: pytest.Item) -> Request | None:
    found = item.callspec.params.get(_REQUEST) if hasattr(item, "callspec") else None
    return found if isinstance(found, Request) else None


@pytest.fixture(scope="session")
def conformance_targets(request: pytest.FixtureRequest) -> Iterator[Callable[[Request], Target]]:
    """Readies each scheme at its first case. One that cannot run ends the run."""
    made: dict[str, Target] = {}

    def ready(wanted: Request) -> Target:
        try:
            if wanted.scheme not in made:
                made[wanted.scheme] = Target(wanted, stack)
            return made[wanted.scheme]
        except (Exception, pytest.skip.Exception) as error:  # a hook cannot skip the scheme
            reason = str(error) if isinstance(error, CannotRun) else show(error)
        request.session.shouldfail = f"scheme {wanted.scheme!r} cannot run"
        pytest.fail(f"scheme {wanted.scheme!r} cannot run: {reason}; {_known()}", pytrace=False)

    with contextlib.ExitStack() as stack:
        yield ready


@pytest.fixture
def site(
    conformance_request: Request, conformance_targets: Callable[[Request], Target]
) -> Iterator[Site]:
    target = conformance_targets(conformance_request)
    with target.environment():
        made = Site(target)
        yield made
        made.clean_up()


class _Run:
    """Outcomes travel in each report's `user_properties`, so they reach pytest-xdist's parent."""

    def __init__(self, config: pytest.Config) -> None:
        self._options = config.option
        self._is_worker = hasattr(config, "workerinput")
        self._tally = report.Tally()

    @functools.cached_property
    def requests(self) -> list[Request]:
        options = self._options
        schemes = list(dict.fromkeys(map(str.lower, options.tfio_scheme or _by_default())))
        for scheme in set(schemes) - set(default.schemes()):
            try:
                if not uri.is_scheme(scheme):
                    raise errors.InvalidArgumentError("it is not a scheme's name")
                default.get_filesystem(scheme)
            except Exception as error:
                reason = str(error).partition(";")[0]
                raise pytest.UsageError(f"--scheme={scheme}: {reason}; {_known()}") from error
        roots = {}
        for root in options.tfio_root or ():
            scheme = uri.split(root)[0]
            if scheme not in schemes or scheme in roots:
                reason = "has a root already" if scheme in roots else "is not being tested"
                raise pytest.UsageError(f"--root={errors.redact(root)}: {scheme!r} {reason}")
            roots[scheme] = root if scheme else os.path.abspath(root)
        limits = {name: n for name in _LIMITS if (n := getattr(options, f"tfio_{name}"))}
        return [Request(s, default.origin(s), roots.get(s), limits) for s in schemes]

    @pytest.hookimpl(tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if _REQUEST in metafunc.fixturenames:
            ids = [request.scheme or "bare" for request in self.requests]
            metafunc.parametrize(_REQUEST, self.requests, ids=ids)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        kept = []
        for item in items:
            if request := _request(item):
                earlier = self.requests[: self.requests.index(request)]
                if item.get_closest_marker(_ONCE) and any(map(request.is_alias_of, earlier)):
                    continue
                area = item.path.stem.rpartition("_")[2]
                item.user_properties += [("tfio_scheme", request.scheme), ("tfio_area", area)]
            kept.append(item)
        items[:] = kept

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        try:
            return (yield)
        except NotOffered as missing:
            item.user_properties.append(("tfio_not_offered", str(missing)))
            return []

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        made = yield
        if call.when == "call" and call.excinfo and _request(item):
            assert isinstance(item, pytest.Function)
            rule = getattr(item.callspec.params.get("case"), "rule", inspect.getdoc(item.function))
            rule = " ".join(str(rule).split())
            if isinstance(call.excinfo.value, Violation):
                made.longrepr = report.failure(rule, call.excinfo.value)
            else:
                made.sections.insert(0, ("rule", rule))
        return made

    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        missing = dict(getattr(report, "user_properties", ())).get("tfio_not_offered")
        if missing and report.when == "call" and report.passed:
            return "not offered", "-", f"NOT OFFERED ({missing})"
        return None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        facts: dict[str, Any] = dict(report.user_properties)
        if "tfio_area" in facts and (report.failed or (report.passed and report.when == "call")):
            lacking = "tfio_not_offered" in facts
            outcome = "failed" if report.failed else "not offered" if lacking else "passed"
            self._tally.add(report.nodeid, facts["tfio_scheme"], facts["tfio_area"], outcome)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._is_worker or not self._tally:
            return
        if self._tally.unexercised() and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        if self._options.tfio_markdown:
            Path(self._options.tfio_markdown).write_text(self._tally.markdown())

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._tally:
            terminalreporter.section("conformance")
            terminalreporter.line(self._tally.text())
            for scheme in self._tally.unexercised():
                terminalreporter.line(f"FAILED: nothing was exercised on {scheme!r}", red=True)
