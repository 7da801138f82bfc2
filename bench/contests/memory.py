"""Memory, as the proportional set size of all of a peer's processes. Each turn starts it anew."""

from collections.abc import Callable, Iterator

from bench import origins
from bench.client import Client
from bench.gateway import SWAP, TUNNELS, Exitgate
from bench.peer import Peer
from bench.results import Row, Sample
from bench.rivals import Haproxy
from bench.stage import Stage, Turn

IDLE_TUNNELS = 5000
IDLE_CONNECTIONS = 1000


def settled(peer: Peer) -> int:
    peer.process.await_quiet()
    return peer.process.memory()


def holding(stage: Stage, start: Callable[[], Peer], kind: str, count: int) -> Turn:
    """What each of `count` connections adds, once it has been used."""

    def turn() -> Sample:
        with stage.scene():
            peer = start()
            Client(peer, kind)
            before = settled(peer)
            Client(peer, kind, lines=count)
            return Sample((settled(peer) - before) / count)

    return turn


def memory(stage: Stage) -> Iterator[Row]:
    anonymous = []

    def idle() -> Sample:
        with stage.scene():
            peer = Exitgate(stage, SWAP)
            total = settled(peer)
            anonymous.append(Sample(peer.process.memory("Pss_Anon") / 1024))
            return Sample(total / 1024)

    yield Row("Memory, idle", "MiB", stage.race({"ours": idle})["ours"], target=8)
    yield Row("Memory, idle, less programs and libraries", "MiB", anonymous)
    origins.serve_orders(stage)
    origins.serve_web(stage)
    found = stage.race(
        {
            "tunnel": holding(stage, lambda: Exitgate(stage, TUNNELS), "orders", IDLE_TUNNELS),
            "ours": holding(stage, lambda: Exitgate(stage, SWAP), "http1", IDLE_CONNECTIONS),
            "HAProxy": holding(stage, lambda: Haproxy(stage, True), "http1", IDLE_CONNECTIONS),
        },
        slow=True,
    )
    yield Row("Memory, an idle tunnel", "KiB", found["tunnel"], target=2)
    work = "Memory, an idle inspected connection"
    yield Row(work, "KiB", found["ours"], "HAProxy", found["HAProxy"], 1.0)
