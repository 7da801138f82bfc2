"""A gibibyte each way, to a reader that is slower than the sender."""

import os
import time
import zlib

import pytest

from gateways import start
from harness import both_users

pytestmark = pytest.mark.slow

BLOCK = os.urandom(1 << 20)
COUNT = 1024


def blocks():
    return (number.to_bytes(8, "big") + BLOCK[8:] for number in range(COUNT))


def digest(pieces, pause=0.0):
    """Size and CRC-32. The pauses fill every buffer between the two ends."""
    size = total = 0
    for piece in pieces:
        if size >> 27 != (size + len(piece)) >> 27:
            time.sleep(pause)
        size, total = size + len(piece), zlib.crc32(piece, total)
    return f"{size} {total}"


@pytest.fixture(scope="module")
def expected():
    return digest(blocks())


@both_users
@pytest.mark.parametrize("inspect", ["needed", "all"])
def test_a_gibibyte_passes_each_way_in_flat_memory(gate, origin, expected, inspect):
    def download(request):
        request.reply(headers={"Content-Length": str(COUNT * len(BLOCK))})
        for block in blocks():
            request.send(block)

    origin.handlers["/down"] = download
    origin.handlers["/up"] = lambda request: request.reply(digest(request.pieces(), 0.05).encode())
    relay = start(gate, "transparent", f"{{allow: [a.test], inspect: {inspect}}}")
    with relay.https("a.test") as client:
        assert client.get().status == 200
        before = relay.peak_memory()

        client.send("GET", "/down")
        assert client.head().status == 200
        assert digest(client.pieces(), 0.05) == expected

        client.send("PUT", "/up", {"Transfer-Encoding": "chunked"})
        for block in blocks():
            client.peer.sendall(b"%x\r\n%s\r\n" % (len(block), block))
        assert client.raw(b"0\r\n\r\n").text == expected
    assert relay.peak_memory() - before < 16
