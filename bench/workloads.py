"""The kinds of work that a proxy is given, and what one turn at each costs it."""

import dataclasses
import subprocess
import time

from bench.peers import Peer
from bench.stage import ORIGIN

GIB = 1 << 30
# Enough that the round trip between two orders does not show.
BULK_ORDER = 64 << 20


@dataclasses.dataclass(frozen=True)
class Sample:
    cost: float  # in the workload's unit
    busy: float  # the share of its core that the proxy used
    tunnels: int


@dataclasses.dataclass(frozen=True)
class Workload:
    """Clients that place orders with the origin, as load.c describes, through CONNECT tunnels."""

    name: str
    title: str
    unit: str
    scale: float  # turns CPU seconds per order into `unit`
    clients: int = 1
    fresh_tunnels: bool = False
    up: int = 0
    down: int = 0

    def _place_orders(self, peer: Peer, seconds: float) -> int:
        """Returns how many orders have a receipt."""
        tunnels = "fresh" if self.fresh_tunnels else "kept"
        numbers = [self.clients, round(seconds * 1000), self.up, self.down]
        command = [peer.stage.load_program, "client", peer.port, ORIGIN, tunnels, *numbers]
        done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
        if done.returncode != 0:
            raise peer.process.failure(f"{self.name} failed: {done.stderr.strip()}")
        return int(done.stdout)

    def measure(self, peer: Peer, seconds: float) -> Sample:
        before = peer.process.cpu()
        start = time.monotonic()
        orders = self._place_orders(peer, seconds)
        elapsed = time.monotonic() - start
        peer.process.await_quiet()
        cpu = peer.process.cpu_since(before)
        return Sample(
            cost=cpu / orders * self.scale,
            busy=cpu / elapsed,
            tunnels=orders if self.fresh_tunnels else self.clients,
        )


WORKLOADS = [
    Workload("setup", "Tunnel set-up", "µs/tunnel", 1e6, clients=16, fresh_tunnels=True),
    Workload("down", "Bulk down", "s/GiB", GIB / BULK_ORDER, down=BULK_ORDER),
    Workload("up", "Bulk up", "s/GiB", GIB / BULK_ORDER, up=BULK_ORDER),
]
