"""Turns samples into the table that `make bench` prints."""

import math
import os
import platform
import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.workloads import Sample, Workload

# By workload and then by the peer's name, one sample for each round.
Results = dict[Workload, dict[str, list[Sample]]]


def describe_machine() -> str:
    models = re.findall(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    processor = models[0] if models else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, Linux {platform.release()}"


def figure(value: float) -> str:
    """Three significant digits or more, and never an exponent."""
    decimals = max(0, 2 - math.floor(math.log10(value)))
    return f"{value:.{decimals}f}"


def summarize(values: Sequence[float]) -> list[str]:
    return [figure(statistics.median(values)), f"{figure(min(values))} to {figure(max(values))}"]


def workload_rows(by_peer: dict[str, list[Sample]]) -> Iterator[list[str]]:
    for name, samples in by_peer.items():
        busy = statistics.median(sample.busy for sample in samples)
        yield [name, *summarize([sample.cost for sample in samples]), f"{busy:.0%}"]
    subject, *others = by_peer
    for other in others:
        # Taken within each round, since the machine's speed drifts from one to the next.
        ratios = [ours.cost / theirs.cost for ours, theirs in zip(by_peer[subject], by_peer[other])]
        yield [f"{subject}/{other}", *summarize(ratios), ""]


def format_row(label: str, median: str, spread: str, busy: str) -> str:
    return f"{label:<32}{median:>8}{spread:>20}{busy:>12}".rstrip()


def format_results(results: Results) -> str:
    lines = []
    for workload, by_peer in results.items():
        heading = f"{workload.title}, {workload.unit}"
        lines += ["", format_row(heading, "median", "range", "core busy")]
        lines += [format_row(f"  {label}", *cells) for label, *cells in workload_rows(by_peer)]
    return "\n".join(lines)
