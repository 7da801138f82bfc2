"""Bad input ends one connection, with a clear error. The gateway goes on and lets nothing out."""

import contextlib
import os
import random
import ssl
import time
from pathlib import Path

import pytest

from gateways import start
from harness import eventually
from wire import Client, read_exactly, read_to_end

POLICY = "allow: [a.test]"


@pytest.fixture
def proxy(gate):
    return start(gate, "connect", POLICY)


def client_hello(name):
    outgoing = ssl.MemoryBIO()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), outgoing, False, name)
    with contextlib.suppress(ssl.SSLWantReadError):
        tls.do_handshake()
    return outgoing.read()


@pytest.mark.parametrize(
    "data, status, cause",
    [
        (b"CONNECT a.test HTTP/1.1\r\n\r\n", 400, "needs HOST:PORT"),
        (b"CONNECT a.test:65536 HTTP/1.1\r\n\r\n", 400, "port"),
        (b"CONNECT 127.1:443 HTTP/1.1\r\n\r\n", 400, "bad_name"),
        (b"CONNECT 0x7f000001:443 HTTP/1.1\r\n\r\n", 400, "bad_name"),
        (b"CONNECT [a.test]:443 HTTP/1.1\r\n\r\n", 400, "bad_name"),
        (b"CONNECT a..test:443 HTTP/1.1\r\n\r\n", 400, "bad_name"),
        (b"CONNECT a.test:443 HTTP/9\r\n\r\n", 400, "request line"),
        (b"CONNECT a.test:443 HTTP/1.1\r\nX: " + b"x" * 70_000, 431, "64 KiB"),
        (b"GET http://a.test/ HTTP/1.1\r\nX: " + b"x" * 70_000, 431, "64 KiB"),
        (b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n", 400, "this port is a proxy"),
        (b"GET ftp://a.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", 400, "http://"),
        (b"GET http://a.test/ HTTP/1.1\r\nHost: b.test\r\n\r\n", 403, "name_mismatch"),
        (b"\x16\x03\x01\x00\x05hello", 400, "plain HTTP and SOCKS5"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_proxy_request_is_explained(gate, proxy, origin, resolver, data, status, cause):
    with Client(proxy.door(), "a.test") as client:
        response = client.raw(data)
    assert response.status == status and cause in response.text
    assert origin.connections == [] and resolver.asked == [] and gate.recorded(verdict="deny")
    assert proxy.reaches("a.test")


@pytest.mark.parametrize(
    "data, reply",
    [
        (b"\x04\x01\x00\x50\xcb\x00\x71\x0a\x00", b"\x05\xff"),
        (b"\x05\x01\x01", b"\x05\xff"),
        (b"\x05\x01\x00\x05\x02\x00\x01\xcb\x00\x71\x0a\x00\x50", b"\x05\x00\x05\x07"),
        (b"\x05\x01\x00\x05\x03\x00\x01\xcb\x00\x71\x0a\x00\x50", b"\x05\x00\x05\x07"),
        (b"\x05\x01\x00\x05\x01\x00\x09\x00", b"\x05\x00\x05\x08"),
        (b"\x05\x01\x00\x05\x01\x00\x03\x0ba.test\x00evil\x00\x50", b"\x05\x00\x05\x02"),
        (b"\x05\x01\x00\x05\x01\x00\x03\x09a.test\n\x1b[\x00\x50", b"\x05\x00\x05\x02"),
    ],
)
def test_a_bad_socks_request_gets_its_reply_code(gate, proxy, origin, resolver, data, reply):
    with proxy.door() as peer:
        peer.sendall(data)
        assert read_to_end(peer).startswith(reply)
    assert gate.recorded(via="socks5", verdict="deny")["detail"].isprintable()
    assert origin.connections == [] and resolver.asked == []
    assert proxy.reaches("a.test")


def test_a_hello_may_come_in_pieces_but_not_malformed(gate, gateway):
    relay = gateway(POLICY)
    body = client_hello("a.test")[5:]
    with relay.connect("a.test", 443) as peer:
        for offset in range(0, len(body), 50):
            piece = body[offset : offset + 50]
            peer.sendall(b"\x16\x03\x01" + len(piece).to_bytes(2, "big") + piece)
            time.sleep(0.002)
        assert read_exactly(peer, 1) == b"\x16"
    with relay.connect("a.test", 443) as peer:
        peer.sendall(client_hello("a.test").replace(b"a.test", b"a\0test"))
        assert read_to_end(peer) == b"\x15\x03\x03\x00\x02\x02\x32"
    assert "malformed" in gate.recorded(reason="bad_request")["detail"]


def test_damaged_openings_never_stop_the_gateway(gateway, origin):
    relay = gateway("{allow: [a.test], inspect: all}")
    chance = random.Random(2)
    samples = [client_hello("a.test"), b"POST / HTTP/1.1\r\nHost: b.test\r\nTE: x\r\n\r\n"]
    for _ in range(300):
        data = bytearray(chance.choice(samples))
        for _ in range(3):
            data[chance.randrange(len(data))] = chance.randrange(256)
        with relay.connect("a.test", 443) as peer:
            peer.sendall(data[: chance.randrange(1, 2 * len(data))])
    assert relay.reaches("a.test") and {request.host for request in origin.requests} == {"a.test"}


def test_it_waits_out_a_shortage_of_descriptors_without_spinning(gate):
    gate.prefix = ["prlimit", "--nofile=40:40"]
    proxy = start(gate, "connect", POLICY)

    def cpu_seconds():
        fields = Path(f"/proc/{proxy.worker}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    crowd = [proxy.door() for _ in range(60)]
    eventually(lambda: proxy.descriptors() == 40)
    before = cpu_seconds()
    time.sleep(0.5)
    assert cpu_seconds() - before < 0.1
    for peer in crowd:
        peer.close()
    eventually(lambda: proxy.reaches("a.test"))
