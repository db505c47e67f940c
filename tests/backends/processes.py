"""Programs that run in a process of their own, on a scheme that nobody has registered."""

import os
import subprocess
import sys

#: Given a file of 8 MiB. Both sides read at once, and the child leaves by way of its finalizers.
FORKING = """
import os, sys, tfio_fs
file = tfio_fs.open_random_access(sys.argv[1])
whole = tfio_fs.read_bytes(sys.argv[1])
tfio_fs.flush_caches()
child = os.fork()
for at in (2 << 20, 7 << 20) if child else (4 << 20, 6 << 20):
    assert file.read(at, 8) == whole[at : at + 8]
if not child:
    sys.exit()
assert os.wait()[1] == 0
assert file.read(5 << 20, 8) == whole[5 << 20 :][:8]
assert tfio_fs.getsize(sys.argv[1]) == len(whole)
print("done")
"""

LEFT_OPEN = """
import sys, tfio_fs
tfio_fs.exists(sys.argv[1])
file = tfio_fs.open(sys.argv[1], "w")
file.write("at exit")
"""


def run(code, *args, **variables):
    command = [sys.executable, "-W", "ignore", "-c", code, *args]
    env = os.environ | variables
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout.strip()
