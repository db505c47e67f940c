"""One client on one workload, in this fresh process.

It prints `ready` once set up, starts at a line of input, and prints its result as JSON.
"""

import json
import os
import random
import re
import sys
import time
from collections.abc import Iterator

import clients
import workloads
import xxhash


def main():
    workload, dataset, name, store, root, seed = sys.argv[1:]
    name, *settings = name.split("+")
    if "immutable" in settings:
        os.environ["TFIO_FS_IMMUTABLE"] = f"s3://{root}/{dataset}"
    if "disk" in settings:
        os.environ["TFIO_FS_CACHE_DIR"] = os.environ["BENCHMARK_SCRATCH"]
    client = (clients.OURS | clients.PEERS)[name](store, root)
    if store == "memory":
        source = f"{os.environ['BENCHMARK_DATA']}/{dataset}"
        client.load(source, workloads.OUT if workload == "rmtree" else dataset)
    elif store == "s3" and hasattr(client, "read_file"):
        client.read_file("warm")  # imports, credentials and a first connection are not timed
    digest = xxhash.xxh3_64()
    try:
        run = getattr(workloads, workload)(client, dataset, random.Random(seed))
        print("ready", flush=True)
        input()
        start, cpu = time.perf_counter(), time.process_time()
        result = run()
        if isinstance(result, Iterator):
            for chunk in result:
                digest.update(chunk)
            result = None
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    except (NotImplementedError, AttributeError) as error:
        if isinstance(error, AttributeError) and error.obj is not client:
            raise
        print("null", flush=True)
        return
    for chunk in result if isinstance(result, list) else [result or b""]:
        digest.update(chunk)
    with open("/proc/self/status") as status:
        peak = int(re.search(r"VmHWM:\s*(\d+)", status.read())[1]) * 1024
    figures = {"seconds": seconds, "cpu": cpu, "peak": peak, "digest": digest.hexdigest()}
    print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
    os._exit(0)  # some peers take seconds to shut down
