"""Tunnels: setting them up through each door, and carrying bulk."""

import functools
import os
from collections.abc import Iterator

from bench import origins
from bench.client import GIB, Client
from bench.gateway import TUNNELS, Document, Exitgate
from bench.results import Row
from bench.rivals import Haproxy, Nginx, Squid
from bench.stage import Stage, disable_time_wait
from lab import network

FRESH = {"threads": 16, "fresh": 1}
# Enough that the round trip between two orders does not show.
BULK_ORDER = 64 << 20


def setup(stage: Stage) -> Iterator[Row]:
    origins.serve_orders(stage)
    ours = Exitgate(stage, TUNNELS)
    found = stage.race(
        {
            "CONNECT": Client(ours, "orders", (), **FRESH).turn,
            "SOCKS5": Client(ours, "orders", (), **FRESH, door="socks").turn,
            "Squid": Client(Squid(stage), "orders", (), **FRESH).turn,
            "nginx": Client(Nginx(stage), "orders", (), **FRESH).turn,
        }
    )
    for door in ("CONNECT", "SOCKS5"):
        for peer, target in (("Squid", 0.5), ("nginx", 1.3)):
            yield Row(f"Tunnel set-up, by {door}", "µs", found[door], peer, found[peer], target)


class Capturing(Exitgate):
    def settings(self) -> Document:
        identity = {"interface": "captured", "source": "10.8.1.2"}
        return {"sandboxes": {"bench": {"policy": "policy.yaml", **identity}}}


def make_sandbox(stage: Stage, interface: str, subnet: str) -> int:
    """A network namespace behind a veth, which goes when its descriptor is closed."""
    network.call(network.libc.unshare(network.CLONE_NEWNET))
    namespace = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    stage.cleanup.callback(os.close, namespace)
    with stage.network.inside(stage.network.gateway):
        peer = f"peer eth0 netns /proc/{os.getpid()}/fd/{namespace}"
        network.ip(
            f"link add {interface} up type veth {peer}",
            f"address add {subnet}.1/24 dev {interface}",
        )
    with stage.network.inside(namespace):
        disable_time_wait()
        network.ip(
            f"address add {subnet}.2/24 dev eth0",
            "link set eth0 up",
            f"route add default via {subnet}.1",
        )
    return namespace


def capture(stage: Stage) -> Iterator[Row]:
    """All clients sit behind a veth, and all connections are tracked."""
    origins.serve_orders(stage)
    stage.expect_firewall()
    captured, free = make_sandbox(stage, "captured", "10.8.1"), make_sandbox(
        stage, "free", "10.8.2"
    )
    ours, peers = Capturing(stage, TUNNELS), [Squid(stage), Nginx(stage)]
    with stage.network.inside(captured):
        Client(ours, "dns", address=network.RESOLVER, at=53, answer=network.ORIGIN_V4).close()
        aim = {"address": network.ORIGIN_V4, "at": origins.ORDERS_PORT, "door": "none"}
        entrants = {ours.name: Client(ours, "orders", (), **FRESH, **aim).turn}
    with stage.network.inside(free):
        for peer in peers:
            entrants[peer.name] = Client(peer, "orders", (), **FRESH, address="10.8.2.1").turn
    found = stage.race(entrants)
    for name, target in (("Squid", 0.5), ("nginx", 1.3)):
        yield Row("Tunnel set-up, captured", "µs", found[ours.name], name, found[name], target)


def bulk(stage: Stage) -> Iterator[Row]:
    origins.serve_orders(stage)
    peers = [Exitgate(stage, TUNNELS), Squid(stage), Haproxy(stage)]
    for way in ("down", "up"):
        clients = {peer.name: Client(peer, "orders", (), **{way: BULK_ORDER}) for peer in peers}
        found = stage.race(
            {name: functools.partial(one.turn, GIB / BULK_ORDER) for name, one in clients.items()}
        )
        for name, target in (("Squid", 0.35), ("HAProxy", 1.15)):
            yield Row(f"Tunnel, bulk {way}", "s/GiB", found["exitgate"], name, found[name], target)
