"""Running the examples in a page of the docs."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tfio_fs.testing import servers

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


def needs_heavy_clients(page):
    imports = r"^\s*(import|from) (pandas|pyarrow|dask|distributed|torch|h5py|zarr)"
    return any(re.search(imports, code, re.MULTILINE) for code in blocks(page, "python"))


def run(page, folder):
    """In order, in a new process, beside a server that has a bucket named my-bucket."""
    commands = [[sys.executable, "example.py"]]
    (folder / "example.py").write_text("\n".join(blocks(page, "python")))
    if page.name == "cli.md":
        commands.append(["bash", "-e", "-c", "\n".join(blocks(page, "sh"))])
    with servers.moto() as endpoint:
        servers.admin(endpoint).create_bucket(Bucket="my-bucket")
        env = os.environ | servers.dummy_environment(endpoint) | {"HOME": str(folder)}
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
        for command in commands:
            done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
