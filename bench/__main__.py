"""Measures the CPU that exitgate and its peers spend on the same work, in interleaved rounds."""

import argparse
import contextlib
import sys
import tempfile
from collections import Counter
from pathlib import Path

from bench import crowd, report, review, scrubbing
from bench.peers import PEERS, Peer
from bench.process import BenchError
from bench.stage import Stage
from bench.workloads import WORKLOADS, Workload

WARM_UP_SECONDS = 0.2
# Each contest has its own peers. The crowd is last, since its firewall stays in the lab.
CONTESTS = [
    (PEERS, WORKLOADS),
    (scrubbing.PEERS, scrubbing.WORKLOADS),
    (crowd.PEERS, crowd.WORKLOADS),
]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="lab/enter python3 -m bench", description=__doc__)
    parser.add_argument("build", type=Path, help="the folder with exitgate and bench-load")
    parser.add_argument("--rounds", type=int, default=6, help="default: %(default)s")
    parser.add_argument(
        "--seconds", type=float, default=1.5, help="of load in each turn; default: %(default)s"
    )
    parser.add_argument(
        "--workload",
        action="append",
        choices=[workload.name for _, workloads in CONTESTS for workload in workloads] + ["review"],
        help="may be repeated; default: all",
    )
    arguments = parser.parse_args()
    if arguments.rounds < 1 or not 0 < arguments.seconds <= 60:
        parser.error("--rounds must be 1 or more, and --seconds above 0 and at most 60")
    return arguments


def measure(
    peers: list[Peer], workloads: list[Workload], rounds: int, seconds: float
) -> report.Results:
    results: report.Results = {load: {peer.name: [] for peer in peers} for load in workloads}
    tunnels: Counter[Peer] = Counter()
    for workload in workloads:
        for peer in peers:
            tunnels[peer] += workload.measure(peer, WARM_UP_SECONDS).tunnels
    for index in range(rounds):
        print(f"round {index + 1} of {rounds}", file=sys.stderr)
        # Each peer gets its share of going first.
        first = index % len(peers)
        for workload in workloads:
            for peer in peers[first:] + peers[:first]:
                sample = workload.measure(peer, seconds)
                results[workload][peer.name].append(sample)
                tunnels[peer] += sample.tunnels
    for peer in peers:
        peer.require_logged(tunnels[peer])
    return results


def main() -> None:
    arguments = parse_arguments()
    chosen = arguments.workload
    results: report.Results = {}
    versions: set[str] = set()
    notes: list[str] = []
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="exitgate-bench-")))
        stage = stack.enter_context(contextlib.closing(Stage(arguments.build.resolve(), folder)))
        stack.callback(scrubbing.start_origin(stage).stop)
        for kinds, all_workloads in CONTESTS:
            workloads = [one for one in all_workloads if not chosen or one.name in chosen]
            peers = []
            for start in kinds if workloads else []:
                peers.append(start(stage))
                stack.callback(peers[-1].process.stop)
            if peers:
                results.update(measure(peers, workloads, arguments.rounds, arguments.seconds))
                versions.update(peer.version() for peer in peers)
                notes += (note for peer in peers for note in peer.notes())
        if not chosen or "review" in chosen:
            notes += review.measure(stage.build, folder)

    print("The proxy's own CPU, user and system, with every tunnel logged. Lower is better.")
    print(f"Proxies: {', '.join(sorted(versions))}")
    print(f"Machine: {report.describe_machine()}")
    print(f"Cores:   proxy on {stage.proxy_core}, load and origin on {stage.load_core}")
    print(f"Rounds:  {arguments.rounds} of {arguments.seconds:g} s, interleaved")
    print(report.format_results(results), *["", *notes] * bool(notes), sep="\n")


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"bench: {error}")
