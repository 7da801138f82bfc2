"""A server under measurement."""

import re
import subprocess
import time

from bench.process import Command, Process
from bench.stage import Stage


class Peer:
    """It has a folder and ten ports of its own, and logs all that it serves."""

    name: str
    version_command: Command
    door = "connect"  # how a client names its target; "none" for a relay to a fixed one
    key = "a-mask"  # what a client sends in place of the token
    served_mark = b""  # is in one line of the log for each thing served

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.label = self.name
        self.port = self.dns_port = next(stage.ports)
        self.folder = stage.make_folder()
        self.log = self.folder / "access.log"
        self.roots = stage.roots  # what its clients trust
        self.served = 0

    def start(self, command: Command, all_cores: bool = False) -> None:
        cores = self.stage.cores if all_cores else [self.stage.proxy_core]
        self.started = time.perf_counter()
        self.process = Process(self.name, command, self.folder, cores)
        self.stage.cleanup.push(lambda failure, *_: self.finish(failure is None))
        self.await_ready()

    def await_ready(self) -> None:
        self.process.await_listener(self.port)

    def write(self, name: str, text: str) -> None:
        (self.folder / name).write_text(text + "\n")

    def logged(self) -> int:
        with self.log.open("rb") as lines:
            return sum(self.served_mark in line for line in lines)

    def finish(self, checking: bool) -> None:
        """Stopping flushes the log. A peer that drops lines has done less than the others."""
        self.process.stop()
        if checking and self.served and (logged := self.logged()) < self.served:
            raise self.process.failure(f"it served {self.served} and logged {logged}")
        banner = subprocess.run(self.version_command, capture_output=True, text=True)
        number = re.findall(r"\d+\.\d+[.\d]*", banner.stdout + banner.stderr)[0]
        self.stage.versions.add(f"{self.name} {number}")
