"""The HTTP/1.1 parser beside h11, on seeded generated messages.

The gateway may be stricter than h11. But it must pass every well-formed message, and whatever it
passes, h11 must read the same way before and after. They differ on purpose in one thing: curl sends
a URL's bytes above 127 as they are, so the gateway passes those, and h11 is shown a `?` for each.
"""

import contextlib
import itertools
import random
import re
import socket

import h11
import pytest

from gateways import start
from wire import read_to_end

COUNT = 1500
HOP = {b"connection", b"transfer-encoding", b"keep-alive", b"te", b"upgrade"}
ODD_FIELDS = [
    b"Content-Length: 3",
    b"Content-Length: +3",
    b"Content-Length: 3, 3",
    b"Content-Length : 3",
    b"Content-Length: 0x3",
    b"Transfer-Encoding: chunked",
    b"Transfer-Encoding: gzip, chunked",
    b"Transfer-Encoding: identity",
    b"Transfer-Encoding:\x0bchunked",
    b" folded",
    b"Host: a.test",
    b": empty",
]
ODD_BYTES = [b"\r", b"\n", b"\r\n", b" ", b"\t", b"\0", b":", b";", b"0", b"f", b"-", b"\xff", b""]


def make_body(chance):
    """The fields that frame a body, and its bytes."""
    pieces = [chance.randbytes(chance.randint(1, 40)) for _ in range(chance.randint(0, 3))]
    if chance.random() < 0.5:
        return [b"Content-Length: %d" % sum(map(len, pieces))], b"".join(pieces)
    forms = [b"%x", b"%X", b"00%x", b"%x;name=value"]
    chunks = [chance.choice(forms) % len(piece) + b"\r\n" + piece + b"\r\n" for piece in pieces]
    end = b"0\r\n" + chance.choice([b"", b"Sum: 1\r\n"]) + b"\r\n"
    coding = chance.choice([b"chunked", b"CHUNKED"])
    return [b"Transfer-Encoding: " + coding], b"".join(chunks) + end


def make_message(chance, first_lines):
    """A message, and whether it is still well-formed."""
    framing, body = make_body(chance)
    values = [b"", b"a", b" spaced  out\t", b"a, b", b'"q:"', b"\xc3\xa9"]
    fields = [b"X-%d:%s" % (chance.randint(0, 3), chance.choice(values)) for _ in range(4)]
    fields += framing
    damage = chance.choice(["none", "field", "bytes", "bytes"])
    fields += [chance.choice(ODD_FIELDS)] if damage == "field" else []
    chance.shuffle(fields)
    message = b"\r\n".join([*first_lines, *fields, b"", body])
    for _ in range(chance.randint(1, 2) if damage == "bytes" else 0):
        at = chance.randrange(1, len(message))
        message = message[:at] + chance.choice(ODD_BYTES) + message[at + chance.randint(0, 1) :]
    return message, damage == "none"


def read(role, data):
    """What h11 makes of the first message, or None."""
    parser = h11.Connection(role)
    if role is h11.CLIENT:
        parser.send(h11.Request(method="GET", target="/", headers=[("Host", "a.test")]))
    line, feed, rest = data.partition(b"\n")
    parser.receive_data(re.sub(b"[\x80-\xff]", b"?", line) + feed + rest)
    parser.receive_data(b"")
    events = []
    with contextlib.suppress(h11.RemoteProtocolError):
        while isinstance(event := parser.next_event(), (h11.Request, h11.Response, h11.Data)):
            events.append(event)
        if isinstance(event, h11.EndOfMessage):
            head, *pieces = events
            first = head.status_code if role is h11.CLIENT else (head.method, head.target)
            fields = [pair for pair in head.headers if pair[0] not in HOP]
            return first, fields, b"".join(piece.data for piece in pieces), list(event.headers)
    return None


def converse(relay, data):
    with relay.connect("a.test", 9000) as peer, contextlib.suppress(ConnectionResetError):
        peer.sendall(data)
        with contextlib.suppress(OSError):  # if it was reset already
            peer.shutdown(socket.SHUT_WR)
        return read_to_end(peer)
    return b""


@pytest.fixture
def relay(gate):
    return start(gate, "transparent", "allow: [{host: 'a.test:9000', inspect: true}]")


def test_requests(relay, tcp_server):
    def mirror(peer):
        data = b""
        peer.settimeout(2)
        with contextlib.suppress(TimeoutError):
            while not read(h11.SERVER, data) and (more := peer.recv(65536)):
                data += more
        peer.sendall(b"HTTP/1.1 299 OK\r\nConnection: close\r\n\r\n" + data)

    tcp_server(mirror)
    chance, passed = random.Random(1), 0
    for _ in range(COUNT):
        start_line = chance.choice([b"POST /a?b=c", b"PUT /%7e/../x", b"GET /"]) + b" HTTP/1.1"
        message, sound = make_message(chance, [start_line, b"Host: a.test"])
        head, _, arrived = converse(relay, message).partition(b"\r\n\r\n")
        if sound or head.startswith(b"HTTP/1.1 299"):
            assert read(h11.SERVER, arrived) == read(h11.SERVER, message) is not None, message
            passed += 1
    assert COUNT / 4 < passed < COUNT * 3 / 4


def test_responses(relay, tcp_server):
    chance, passed = random.Random(2), 0
    lines = itertools.cycle([b"HTTP/1.1 200 OK", b"HTTP/1.1 404 Not Found", b"HTTP/1.1 299 "])
    cases = [make_message(chance, [next(lines), b"Connection: close"]) for _ in range(COUNT)]
    tcp_server(lambda peer: peer.sendall(cases[int(peer.recv(65536).split()[1][1:])][0]))
    for number, (message, sound) in enumerate(cases):
        arrived = converse(relay, b"GET /%d HTTP/1.1\r\nHost: a.test\r\n\r\n" % number)
        if sound or (b"Proxy-Status" not in arrived and read(h11.CLIENT, arrived)):
            assert read(h11.CLIENT, arrived) == read(h11.CLIENT, message) is not None, message
            passed += 1
    assert COUNT / 4 < passed < COUNT * 3 / 4
