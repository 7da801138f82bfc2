"""A gateway with 10,000 sandboxes, beside one that has only the sandbox that is measured."""

import json
import re
import socket
import statistics
import time
from pathlib import Path

from bench.peers import Exitgate, Peer
from bench.stage import ORIGIN, Stage
from bench.workloads import Workload

CROWD = 10_000
DISTINCT_POLICIES = 100
TIMED = 1000


class Lone(Exitgate):
    name = "1 sandbox"
    port = 3140

    def settings(self) -> dict[str, object]:
        (self.folder / "token").write_text("ghp_" + "Zy9x" * 9)
        return {
            "listen": {"proxy": f"127.0.0.1:{self.port}"},
            "secrets": {"key": {"from": {"file": "token"}, "hosts": ["api.test"]}},
            "sandboxes": {"bench": {"policy": "policy.yaml", "source": "127.0.0.1"}},
        }


class Crowded(Lone):
    """Each of the crowd has an interface in the firewall, an address, labels and a secret."""

    name = "10,000 sandboxes"
    port = 3141

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self.control = self.folder / "state/private/gateway.sock"
        while not self.control.exists():
            self.process.await_quiet()
        for number in range(CROWD):
            self.add(number)
        self.memory = self.proportional_memory()
        self.times = []
        for _ in range(TIMED):
            start = time.perf_counter()
            self.add(CROWD)
            self.times.append(1000 * (time.perf_counter() - start))
            self.call("DELETE", f"/v1/sandboxes/box{CROWD}", {})

    def call(self, method: str, path: str, body: dict[str, object]) -> None:
        text = json.dumps(body)
        head = f"{method} {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(text)}\r\n\r\n"
        with socket.socket(socket.AF_UNIX) as peer:
            peer.connect(str(self.control))
            peer.sendall((head + text).encode())
            answer = peer.makefile().read()
        if not answer.startswith("HTTP/1.1 20"):
            raise self.process.failure(answer)

    def add(self, number: int) -> None:
        policy = {
            "extends": ["npm", "pypi"],
            "allow": [ORIGIN, "api.test", f"team{number % DISTINCT_POLICIES}.test"],
            "secrets": {"KEY": {"from": {"gateway": "key"}, "hosts": ["api.test"]}},
        }
        identity = {"interface": f"tap{number}", "source": f"10.9.{number // 256}.{number % 256}"}
        sandbox = {"name": f"box{number}", "labels": {"task": str(number)}, "policy": policy}
        self.call("POST", "/v1/sandboxes", {**sandbox, **identity})

    def proportional_memory(self) -> float:
        """Of all its processes, in MiB."""
        maps = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in self.process.cpu())
        return sum(int(kib) for text in maps for kib in re.findall(r"\nPss: +(\d+)", text)) / 1024

    def notes(self) -> list[str]:
        middle, high = statistics.median(self.times), statistics.quantiles(self.times, n=100)[98]
        return [
            f"Memory with {CROWD:,} sandboxes registered: {self.memory:.1f} MiB (PSS)",
            f"Adding one more, {TIMED:,} times: median {middle:.2f} ms, p99 {high:.2f} ms",
        ]


PEERS: list[type[Peer]] = [Crowded, Lone]
WORKLOADS = [
    Workload("crowd", "Set-up in a crowd", "µs/tunnel", 1e6, clients=16, fresh_tunnels=True)
]
