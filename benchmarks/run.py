"""Time tfio_fs beside its peers, and print Markdown tables. Linux only; `minio` must be on PATH."""

import argparse
import random
import re
import statistics
from functools import partial

from rig import Rig
from suites import SUITES

LIMIT = 30.0
FAR_BEHIND = 2.5  # a peer this many times slower than the best peer is not run again


def measure(rig, row, seeds, patience):
    """{client: medians}. Clients take turns on each seed, and must agree on the bytes."""
    title, workload, dataset, where, ours, peers = row
    runs = {client: [] for client in ours + peers}
    wanted = list(runs)
    for seed in seeds:
        digests, slowest = {}, 0.0
        for client in wanted:
            limit = min(LIMIT, 1 + patience * slowest) if client in peers else 4 * LIMIT
            trial = partial(rig.trial, workload, dataset, client, where, seed, limit)
            try:
                result = trial()
            except RuntimeError:
                if client in ours:
                    raise
                result = trial()  # some peers do not retry a dropped connection
            if result:
                runs[client].append(result)
            if result and result["seconds"] is not None:
                digests[client] = result["digest"]
                slowest = max(slowest, result["seconds"] * (client in ours))
        if len(set(digests.values())) > 1:
            raise SystemExit(f"{title}: the clients' bytes differ on seed {seed}: {digests}")
        times = {client: runs[client][-1]["seconds"] for client in digests}
        best = min((times[peer] for peer in peers if peer in times), default=0)
        wanted = [c for c in times if c in ours or times[c] <= FAR_BEHIND * best]
    return {client: medians(results) for client, results in runs.items() if results}


def medians(results):
    done = [result for result in results if result["seconds"] is not None]
    if not done:
        return results[0]
    return {key: statistics.median(r[key] for r in done) for key in done[0] if key != "digest"}


def duration(result):
    seconds = result["seconds"] or result["limit"]
    text = f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"
    return text if result["seconds"] else f"over {text}"


def best_peer(found, peers):
    ran = [peer for peer in peers if peer in found]
    return min(ran, key=lambda p: found[p]["seconds"] or found[p]["limit"], default=None)


def ratio(ours, peer):
    times = (peer["seconds"] or peer["limit"]) / (ours["seconds"] or ours["limit"])
    return f"{'' if peer['seconds'] else 'over '}{times:.2f}x"


def detailed(row, found):
    """A line for each of our clients, with its costs."""
    title, *_, ours, peers = row
    best = best_peer(found, peers)
    others = ", ".join(f"{p} {duration(found[p])}" for p in peers if p in found and p != best)
    for client in ours:
        mine = found[client]
        fetched = f"{mine['fetched'] / 2**20:.1f} MiB" if "fetched" in mine else "-"
        yield [
            title if len(ours) == 1 else f"{title} ({client})",
            duration(mine),
            f"{best} {duration(found[best])}" if best else "-",
            ratio(mine, found[best]) if best else "-",
            f"{mine['requests']:.0f}" if "requests" in mine else "-",
            fetched,
            "-" if client == "command" else f"{mine['peak'] / 1e6:.0f} MB",
            others or "-",
        ]


INTERFACES = ["functions", "files", "gfile", "adapter", "command"]


def wide(row, found):
    """One line, with a ratio for each interface."""
    best = best_peer(found, row[-1])
    cells = [
        "" if c not in found else ratio(found[c], found[best]) if best else duration(found[c])
        for c in INTERFACES
    ]
    yield [row[0], f"{best} {duration(found[best])}" if best else "-", *cells]


def chart(ratios, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 0.36 * len(ratios) + 0.9), layout="constrained")
    axes, values = figure.subplots(), list(ratios.values())
    colours = ["#2b7bba" if value >= 1 else "#c9653a" for value in values]
    bars = axes.barh(list(ratios), [value - 1 for value in values], left=1, color=colours)
    axes.bar_label(bars, [f" {value:.2f}x " for value in values])
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlim(min(1, *values) / 1.8, max(1, *values) * 2)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.margins(y=0.01)
    axes.set_xlabel("Speed relative to the best peer (1 is level)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", nargs="?", choices=SUITES, default="headline")
    parser.add_argument("--only", default="", help="a regular expression for the rows' titles")
    parser.add_argument("--peers", help="a comma-separated list of the only peers to run")
    parser.add_argument("--ours", help="a comma-separated list of our clients, for every row")
    parser.add_argument("--latency-ms", type=float, default=25)
    parser.add_argument("--plain", action="store_true", help="HTTP without TLS")
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--chart", metavar="FILE", help="draw the ratios")
    args = parser.parse_args()
    is_matrix = args.suite == "matrix"
    costs = ["tfio_fs", "Best peer", "Ratio", "Requests", "Fetched", "Peak memory", "Other peers"]
    header = ["Workload", *(["Best peer", *INTERFACES] if is_matrix else costs)]
    print(f"Seed {args.seed}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    ratios = {}
    with Rig(args.seed, args.latency_ms, not args.plain) as rig:
        for *row, peers in SUITES[args.suite]:
            if not re.search(args.only, row[0]):
                continue
            row[-1] = args.ours.split(",") if args.ours else row[-1]
            row.append([p for p in peers if args.peers is None or p in args.peers.split(",")])
            seeds = range(args.seed, args.seed + args.repeat)
            found = measure(rig, row, seeds, patience=2 if is_matrix else 20)
            for cells in (wide if is_matrix else detailed)(row, found):
                print(f"| {' | '.join(cells)} |", flush=True)
                if not is_matrix and cells[3] != "-":
                    ratios[cells[0]] = float(re.search(r"[\d.]+", cells[3])[0])
    if ratios:
        print(f"\nGeometric mean: {statistics.geometric_mean(ratios.values()):.2f}x")
    if args.chart:
        chart(ratios, args.chart)


if __name__ == "__main__":
    main()
