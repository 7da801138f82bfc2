"""A running bench-load, and what a turn of its work costs a peer."""

import subprocess
from collections.abc import Sequence

from bench.origins import HOST, ORDERS_PORT, SMALL
from bench.peer import Peer
from bench.results import Sample

GIB = 1 << 30
MICROSECONDS = 1e6


class Client:
    """`options` are bench-load's. Its connections stay open from one turn to the next."""

    def __init__(
        self, peer: Peer, kind: str, prefix: Sequence[str] = (), **options: object
    ) -> None:
        stage = peer.stage
        usual: dict[str, object] = {
            "address": "127.0.0.1",
            "at": peer.dns_port if kind == "dns" else peer.port,
            "door": peer.door,
            "host": HOST,
            "milliseconds": round(stage.seconds * 1000),
        }
        if kind == "orders":
            usual.update(port=ORDERS_PORT)
        elif kind != "dns":
            usual.update(ca=peer.roots, key=peer.key, path="/small", down=SMALL)
        self.peer = peer
        # Nothing that goes through a tunnel is logged, but the tunnel is.
        self.logs_each = kind != "orders" or bool(options.get("fresh"))
        words = [f"{name}={value}" for name, value in (usual | options).items()]
        self.child = subprocess.Popen(
            [*prefix, stage.build / "bench-load", kind, *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        stage.cleanup.callback(self.close)
        peer.served += self.result()[0] * (not self.logs_each)

    def close(self) -> None:
        if self.child.returncode is None:
            self.child.communicate()

    def begin(self) -> None:
        print(file=self.child.stdin, flush=True)

    def result(self) -> tuple[int, float, float]:
        """How many answers came, and their median and 99th percentile in milliseconds."""
        assert self.child.stdout
        line = self.child.stdout.readline()
        if not line[:1].isdigit():
            raise self.peer.process.failure(line.strip())
        count, p50, p99 = map(int, line.split())
        self.peer.served += count * self.logs_each
        return count, p50 / 1000, p99 / 1000

    def turn(self, scale: float = MICROSECONDS) -> Sample:
        """`scale` turns CPU seconds for each answer into the row's unit."""
        process = self.peer.process
        process.await_quiet()
        before = process.cpu()
        self.begin()
        count, p50, p99 = self.result()
        process.await_quiet()
        return Sample(process.cpu_since(before) / count * scale, p50, p99)
