"""The examples in docs/backends.md that need a server. They are marked `py`, not `python`."""

from backends import loopback, processes
from backends.clouds import Azure, Google
from support import pages


def test_the_examples_run(gs, az):
    Google(gs.endpoint, gs.proxy, "my-bucket")
    container = Azure(az.endpoint, az.proxy, "my-container")
    code = "\n".join(pages.blocks(pages.ROOT / "docs" / "backends.md", "py"))
    processes.run(code, **loopback.environment(gs.endpoint, az.endpoint))
    assert container.names() == ["run/a"]
