"""Random sequences of calls, against the reference model."""

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from tfio_fs.errors import Code
from tfio_fs.testing import layouts
from tfio_fs.testing.checks import Violation, describe, do, expect
from tfio_fs.testing.marks import slow
from tfio_fs.testing.model import Model

NAMES = ["a", "aa", "d", "d/a", "d/e", "d/e/a", "a/a"]
names = st.sampled_from(NAMES)
starts = st.sampled_from(["a=1", "a=1 aa=22 d/a=333", "a=1 d/a=22 d/e/a=333"])


class Machine(RuleBasedStateMachine):
    def __init__(self, site):
        super().__init__()
        self.site, self.history = site, []
        site.cache(True, block_size=2)

    def offered(self, **needs):
        """Those of the named operations whose group is on offer."""
        return st.sampled_from([name for name in needs if needs[name] in self.site.offers])

    def likely_file(self):
        """Most random names are no file, and a call that is refused shows little."""
        return st.sampled_from(sorted(self.model.files) * 4 + NAMES)

    def check(self, expected, function, *args):
        spelled = [self.site.uri(arg) if arg in NAMES else arg for arg in args]
        self.history.append(describe(function, *args))
        self.recorded(expect, expected, function, *spelled)

    def recorded(self, check, *args):
        try:
            check(*args)
        except Violation as violation:
            violation.history = self.history
            raise

    def change(self, function, *args):
        site, model = self.site, self.model
        held = [name for name in model.directories if model.below(name)]
        self.check(getattr(model, function.__name__)(*args), function, *args)
        # Where parents are implicit, an emptied directory may stay or go.
        for name in sorted(held, reverse=True) if site.fs.implicit_parents else ():
            if not model.below(name) and not do(site.env.isdir, site.uri(name)):
                model.directories.discard(name)
        self.recorded(site.holds, model.layout())

    def would_shadow(self, name):
        """Whether a file here could share a name with a directory. Upstream cases cover that."""
        return self.site.fs.implicit_parents and self.model.is_below_file(name)

    @initialize(start=starts)
    def begin(self, start):
        self.history.append(f"given({start!r})")
        self.model = Model(self.site.given(start), self.site.fs.implicit_parents)

    @rule(data=st.data(), content=st.sampled_from([b"", b"x", b"y", b"xyz", b"\0\xff"]))
    def write(self, data, content):
        name = data.draw(self.likely_file())
        mode = data.draw(self.offered(wb="write", xb="write", ab="append"))
        unchecked = self.site.fs.implicit_parents and mode == "wb"
        if not self.would_shadow(name) and not (unchecked and name in self.model.directories):
            self.change(self.site.write, name, mode, content)

    @rule(data=st.data(), name=names)
    def make_or_delete(self, data, name):
        directories = dict.fromkeys(("mkdir", "makedirs", "rmdir"), "directories")
        operation = data.draw(self.offered(remove="write", rmtree="list", **directories))
        if operation != "mkdir" or not self.would_shadow(name.rpartition("/")[0]):
            self.change(getattr(self.site.env, operation), name)

    @rule(data=st.data(), operation=st.sampled_from(["copy", "rename"]), to=names)
    def transfer(self, data, operation, to):
        source = data.draw(self.likely_file())
        if not self.would_shadow(to):
            self.change(getattr(self.site.env, operation), source, to)

    @rule(data=st.data(), offset=st.integers(0, 3), n=st.integers(1, 3))
    def look(self, data, offset, n):
        model, name = self.model, data.draw(self.likely_file())
        part = model.files.get(name, b"")[offset : offset + n]
        expected = model.find_file(name) or (part if len(part) == n else Code.OUT_OF_RANGE)
        self.check(expected, self.site.read, name, offset, n)
        self.check(not model.find(name), self.site.env.exists, name)
        if "list" in self.site.offers:
            expected = model.find_directory(name) or layouts.children(model.layout(), f"{name}/")
            self.check(expected, self.site.env.listdir, name)


@slow
def test_any_sequence_of_calls(site):
    """After any calls, each status and the whole tree are those of the reference model."""
    site.needs("write")
    run_state_machine_as_test(
        lambda: Machine(site),
        settings=settings(
            max_examples=site.limits.examples,
            stateful_step_count=20,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate, Phase.shrink],
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        ),
    )
