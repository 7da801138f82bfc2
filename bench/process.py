"""A server pinned to one core, and the CPU that it and its descendants have used."""

import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

PATIENCE_SECONDS = 10
# Longer than a proxy holds a batch of log lines, so that writing them is charged to their round.
QUIET_SECONDS = 0.15
# An idle event loop still wakes for its timers.
QUIET_CPU_SECONDS = 0.001
TCP_LISTEN = "0A"


class BenchError(Exception):
    """The run cannot give figures that deserve trust."""


def cpu_by_thread(pid: int) -> dict[int, float]:
    """User and system seconds, from the scheduler's nanosecond count rather than sampled ticks."""
    seconds = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        seconds[int(task.name)] = int((task / "schedstat").read_text().split()[0]) / 1e9
        for child in (task / "children").read_text().split():
            seconds.update(cpu_by_thread(int(child)))
    return seconds


class Process:
    """Runs in `folder`, and keeps what it prints there."""

    def __init__(self, name: str, command: Sequence[str | Path], folder: Path, core: int) -> None:
        self.name = name
        self.output = folder / f"{name}.output"
        with self.output.open("wb") as output:
            self.child = subprocess.Popen(
                ["taskset", "--cpu-list", str(core), *command],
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

    def await_listener(self, port: int) -> None:
        """Reads the socket table of the process's own namespace: a probe would be logged."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            self._require_running()
            for line in Path(f"/proc/{self.child.pid}/net/tcp").read_text().splitlines():
                _, local, _, state, *_ = line.split()
                if local.endswith(f":{port:04X}") and state == TCP_LISTEN:
                    return
            time.sleep(0.02)
        raise self.failure(f"it does not listen on port {port}")

    def cpu(self) -> dict[int, float]:
        self._require_running()
        return cpu_by_thread(self.child.pid)

    def cpu_since(self, before: dict[int, float]) -> float:
        now = self.cpu()
        if before.keys() - now.keys():
            raise self.failure("a thread ended, and the count of its CPU with it")
        return sum(now.values()) - sum(before.values())

    def await_quiet(self) -> None:
        """Waits out the work that trails a load, such as closing tunnels and writing the log."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            before = self.cpu()
            time.sleep(QUIET_SECONDS)
            if self.cpu_since(before) < QUIET_CPU_SECONDS:
                return
        raise self.failure("it stays busy with no load")

    def stop(self) -> None:
        self.child.terminate()
        try:
            self.child.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            self.child.kill()
            self.child.wait()
