"""A server pinned to its cores, and what it and its descendants have used."""

import re
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

PATIENCE_SECONDS = 30
# Longer than a proxy holds a batch of log lines, so that writing them is charged to their round.
QUIET_SECONDS = 0.1
# An idle event loop still wakes for its timers.
QUIET_CPU_SECONDS = 0.002
TCP_LISTEN = "0A"
CPUCLOCK_SCHED = 2

Command = Sequence[str | Path]


class BenchError(Exception):
    """The run cannot give figures that deserve trust."""


def family_of(pid: int) -> list[int]:
    lists = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [
        pid,
        *(one for text in lists for child in text.split() for one in family_of(int(child))),
    ]


def cpu_of(pid: int) -> float:
    """User and system seconds, from the scheduler's count. The id is clock_getcpuclockid()'s."""
    return time.clock_gettime(~pid << 3 | CPUCLOCK_SCHED)


class Process:
    """Runs in `folder`, and keeps what it prints there."""

    def __init__(self, name: str, command: Command, folder: Path, cores: Sequence[int]) -> None:
        self.name = name
        self.output = folder / "output"
        with self.output.open("ab") as output:
            self.child = subprocess.Popen(
                ["taskset", "--cpu-list", ",".join(map(str, cores)), *command],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def failure(self, problem: str) -> BenchError:
        printed = self.output.read_text(errors="replace").splitlines()[-20:]
        return BenchError("\n    ".join([f"{self.name}: {problem}", *printed]))

    def _require_running(self) -> None:
        if self.child.poll() is not None:
            raise self.failure(f"it ended with status {self.child.returncode}")

    def await_until(self, condition: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.child.poll() is None and not condition():
            if time.monotonic() > deadline:
                raise self.failure(f"it does not {what}")
            time.sleep(0.002)
        self._require_running()

    def await_listener(self, port: int) -> None:
        """Reads the socket table of the process's own namespace: a probe would be logged."""
        table = Path(f"/proc/{self.child.pid}/net/tcp")
        entry = re.compile(f":{port:04X} 0+:0+ {TCP_LISTEN} ")
        self.await_until(lambda: bool(entry.search(table.read_text())), f"listen on port {port}")

    def cpu(self) -> dict[int, float]:
        self._require_running()
        return {pid: cpu_of(pid) for pid in family_of(self.child.pid)}

    def cpu_since(self, before: dict[int, float]) -> float:
        now = self.cpu()
        if before.keys() - now.keys():
            raise self.failure("a process ended, and the count of its CPU with it")
        return sum(now.values()) - sum(before.values())

    def memory(self, field: str = "Pss") -> int:
        """The proportional set size, or a part of it, in KiB."""
        maps = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in family_of(self.child.pid))
        return sum(int(kib) for text in maps for kib in re.findall(rf"\n{field}: +(\d+)", text))

    def await_quiet(self) -> None:
        """Waits out the work that trails a load, such as closing tunnels and writing the log."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            before = sum(self.cpu().values())
            time.sleep(QUIET_SECONDS)
            if sum(self.cpu().values()) - before < QUIET_CPU_SECONDS:
                return
        raise self.failure("it stays busy with no load")

    def stop(self) -> None:
        self.child.terminate()
        try:
            self.child.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            self.child.kill()
            self.child.wait()
