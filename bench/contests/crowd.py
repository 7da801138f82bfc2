"""A gateway with 10,000 sandboxes, beside one that has only the sandbox that is measured."""

import json
import socket
import statistics
import time
from collections.abc import Iterator

from bench import origins
from bench.client import Client
from bench.contests.tunnels import FRESH
from bench.gateway import TUNNELS, Document, Exitgate
from bench.results import Row, Sample
from bench.stage import Stage

CROWD = 10_000
DISTINCT_POLICIES = 100
TIMED = 200


class Crowded(Exitgate):
    """Each of the crowd has an interface in the firewall, an address, labels and a secret."""

    def settings(self) -> Document:
        secret = {"from": {"file": "token"}, "hosts": ["api.test"]}
        return {**super().settings(), "secrets": {"key": secret}}

    def call(self, method: str, path: str, body: dict[str, object]) -> None:
        text = json.dumps(body)
        head = f"{method} {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(text)}\r\n\r\n"
        with socket.socket(socket.AF_UNIX) as peer:
            peer.connect(str(self.folder / "state/private/gateway.sock"))
            peer.sendall((head + text).encode())
            answer = peer.makefile().read()
        if not answer.startswith("HTTP/1.1 20"):
            raise self.process.failure(answer)

    def add(self, number: int) -> None:
        policy = {
            "extends": ["npm", "pypi"],
            "allow": ["api.test", f"team{number % DISTINCT_POLICIES}.test"],
            "secrets": {"KEY": {"from": {"gateway": "key"}, "hosts": ["api.test"]}},
        }
        identity = {"interface": f"tap{number}", "source": f"10.9.{number // 256}.{number % 256}"}
        sandbox = {"name": f"box{number}", "labels": {"task": str(number)}, "policy": policy}
        self.call("POST", "/v1/sandboxes", {**sandbox, **identity})

    def add_one_more(self) -> Sample:
        times = []
        for _ in range(TIMED):
            start = time.perf_counter()
            self.add(CROWD)
            times.append(1000 * (time.perf_counter() - start))
            self.call("DELETE", f"/v1/sandboxes/box{CROWD}", {})
        median = statistics.median(times)
        return Sample(median, median, statistics.quantiles(times, n=100)[98])


def crowd(stage: Stage) -> Iterator[Row]:
    origins.serve_orders(stage)
    stage.expect_firewall()
    crowded, lone = Crowded(stage, TUNNELS), Exitgate(stage, TUNNELS)
    for number in range(CROWD):
        crowded.add(number)
    yield Row("10,000 sandboxes, memory", "MiB", [Sample(crowded.process.memory() / 1024)])
    found = stage.race(
        {
            "add": crowded.add_one_more,
            "crowd": Client(crowded, "orders", (), **FRESH).turn,
            "lone": Client(lone, "orders", (), **FRESH).turn,
        }
    )
    yield Row("10,000 sandboxes, adding one", "ms", found["add"])
    yield Row("10,000 sandboxes, set-up", "µs", found["crowd"], "itself, with one", found["lone"])
