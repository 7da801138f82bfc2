"""The DNS stub."""

from collections.abc import Iterator

from bench.client import Client
from bench.gateway import Exitgate
from bench.origins import HOST
from bench.results import Row
from bench.rivals import REFUSED_ZONE, Dnsmasq, Unbound
from bench.stage import Stage
from lab import network

CACHED_NAMES = 100
# So many that no refusal is folded into another's record.
REFUSED_NAMES = 1_000_000


def dns(stage: Stage) -> Iterator[Row]:
    policy = {"allow": [f"n{number}.{HOST}" for number in range(CACHED_NAMES)]}
    peers = [Exitgate(stage, policy), Unbound(stage), Dnsmasq(stage)]
    works: dict[str, dict[str, object]] = {
        "DNS, cached": {"names": CACHED_NAMES, "answer": network.ORIGIN_V4},
        "DNS, refused": {"names": REFUSED_NAMES, "host": REFUSED_ZONE},
    }
    for work, options in works.items():
        clients = {one.name: Client(one, "dns", (), lines=CACHED_NAMES, **options) for one in peers}
        found = stage.race({name: client.turn for name, client in clients.items()})
        for name, target in (("unbound", 1.0), ("dnsmasq", 0.5)):
            yield Row(work, "µs", found["exitgate"], name, found[name], target)
