"""
Conversations through the gateway in which a test plays both ends, and can stop at any stage.

A script yields each stage as its name, who speaks, and the bytes. It goes on once they are sent.
"""

import contextlib
import functools
import gzip
import select
import socket
import ssl

import dns.message
import h2.config
import h2.connection
import h2.events
from websockets.frames import Frame, Opcode

from faults import TELLING, reset
from gateways import PROXY, STUB
from harness import TOKEN
from lab.network import ORIGIN_V4

KEY = TOKEN.encode()
# Half of this ends in the middle of the secret.
ECHO = b"<" + KEY + b">"
LAST_CHUNK = b"\r\n0\r\n\r\n"


def chunks_of(body):
    while body:
        size, _, body = body.partition(b"\r\n")
        yield body[: int(size, 16)]
        body = body[int(size, 16) + 2 :]


class End:
    """A client or an origin. Its TLS is in memory, so that a handshake can be sent in parts."""

    def __init__(self, peer=None):
        self.peer = peer
        self.tls, self.secure, self.engine = None, False, None
        self.heard, self.events = b"", []

    def take(self, peer):
        self.peer = peer
        peer.settimeout(20)
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, data):
        if self.secure:
            self.tls.write(data)
            data = self.outgoing.read()
        self.peer.sendall(data)

    def send_until_stuck(self, rig):
        """Until the gateway has no room left, and has stopped reading."""
        self.peer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)
        idle_turns = 0
        while idle_turns < 20:
            rig.turn()
            idle_turns += 1
            if select.select([], [self.peer], [], 0.005)[1]:
                self.send(bytes(1 << 14))
                idle_turns = 0

    def _receive(self):
        if not (data := self.peer.recv(1 << 16)):
            raise ConnectionError(f"closed after {self.heard!r}")
        return data

    def listen(self):
        if not self.secure:
            self.heard += self._receive()
            return
        try:
            data = self.tls.read(1 << 16)
        except ssl.SSLWantReadError:
            self.incoming.write(self._receive())
            return
        if not data:
            raise ConnectionError(f"closed after {self.heard!r}")
        self.heard += data
        if self.engine:
            self.events += self.engine.receive_data(data)

    def expect(self, data):
        while data not in self.heard:
            self.listen()

    def start_tls(self, context, name=None):
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self.incoming, self.outgoing, not name, name)

    def flight(self):
        """What it has to say next in the handshake."""
        while True:
            with contextlib.suppress(ssl.SSLWantReadError):
                self.tls.do_handshake()
                return self.outgoing.read()
            if self.outgoing.pending:
                return self.outgoing.read()
            self.incoming.write(self._receive())

    def start_http2(self, client_side):
        self.engine = h2.connection.H2Connection(h2.config.H2Configuration(client_side))
        self.engine.initiate_connection()

    def saw(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def await_event(self, kind):
        while not self.saw(kind):
            self.listen()

    def await_bad_news(self):
        """Until it has lost the connection or the stream, or is told of a gateway's error."""
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            while not (b"exitgate" in self.heard or self.saw(h2.events.StreamReset)):
                self.listen()


class Conversation:
    def __init__(self, rig, script):
        self.box, self.world = rig.box, rig.gate.world
        self.client, self.origin = End(), End()
        self.listener = self.world.network.bind(0, address=ORIGIN_V4)
        self.listener.settimeout(20)
        self.listener.listen()
        self.port = self.listener.getsockname()[1]
        self.stages = script(self)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.listener.close()
        for end in (self.client, self.origin):
            if end.peer and end.peer.fileno() >= 0:
                reset(end.peer)
        assert TELLING not in self.client.heard

    def dial(self, address=PROXY):
        self.client.take(self.box.socket())
        self.client.peer.connect(address)

    def accept(self):
        self.origin.take(self.listener.accept()[0])
        self.listener.close()

    def stop_before(self, wanted):
        for name, self.speaker, self.rest in self.stages:
            if name == wanted:
                return self
            self.speaker.send(self.rest)
        raise LookupError(wanted)

    def stop_inside(self, wanted):
        half = len(self.stop_before(wanted).rest) // 2
        self.speaker.send(self.rest[:half])
        self.rest = self.rest[half:]
        return self

    def go_on(self):
        self.speaker.send(self.rest)
        for _, speaker, data in self.stages:
            speaker.send(data)

    def read_response(self):
        """The body of one in HTTP/1.1, after which the connection closes."""
        with contextlib.suppress(ConnectionError):
            while True:
                self.client.listen()
        fields, _, body = self.client.heard.partition(b"\r\n\r\n")
        return b"".join(chunks_of(body)) if b"chunked" in fields else body


@functools.cache
def origin_context(authority, protocol):
    context = authority.server_context("api.test")
    context.set_alpn_protocols([protocol])
    return context


@functools.cache
def client_context(box, protocol):
    return box.context([protocol])


# Parts of scripts


def connect(talk, host):
    talk.dial()
    yield "CONNECT", talk.client, b"CONNECT %s:%d HTTP/1.1\r\nHost: x\r\n\r\n" % (host, talk.port)
    talk.client.expect(b"200 Connection established\r\n\r\n")
    talk.client.heard = b""


def client_tls(talk, protocol):
    yield from connect(talk, b"api.test")
    talk.client.start_tls(client_context(talk.box, protocol), "api.test")
    yield "hello", talk.client, talk.client.flight()
    yield "handshake", talk.client, talk.client.flight()
    talk.client.secure = True


def origin_tls(talk, protocol):
    talk.accept()
    talk.origin.start_tls(origin_context(talk.world.authority, protocol))
    yield "origin's handshake", talk.origin, talk.origin.flight()
    talk.origin.send(talk.origin.flight())
    talk.origin.secure = True


def head(talk, method, *fields):
    lines = [f"{method} / HTTP/1.1", f"Host: api.test:{talk.port}", f"X-Api-Key: {talk.box.mask}"]
    return "\r\n".join([*lines, *fields, "", ""]).encode()


# Scripts


def socks_tunnel(talk):
    client, origin = talk.client, talk.origin
    talk.dial()
    yield "greeting", client, b"\x05\x01\x00"
    client.expect(b"\x05\x00")
    yield "target", client, b"\x05\x01\x00\x03\x08raw.test" + talk.port.to_bytes(2, "big")
    talk.accept()
    client.expect(b"\x05\x00\x05\x00")
    yield "upload", client, b"\0question"
    origin.expect(b"question")
    yield "download", origin, b"answer"
    client.expect(b"answer")


def http1(talk):
    client, origin = talk.client, talk.origin
    yield from client_tls(talk, "http/1.1")
    yield "request head", client, head(talk, "POST", "Transfer-Encoding: chunked")
    yield from origin_tls(talk, "http/1.1")
    origin.expect(KEY)
    yield "request body", client, b"8\r\nquestion" + LAST_CHUNK
    origin.expect(LAST_CHUNK)
    status = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n"
    yield "response head", origin, status + b"Echo: %s\r\n\r\n" % KEY
    yield "response body", origin, b"%x\r\n" % len(ECHO) + ECHO + LAST_CHUNK
    client.expect(LAST_CHUNK)
    assert client.heard.count(talk.box.mask.encode()) == 2


def compressed(talk):
    client, origin = talk.client, talk.origin
    yield from client_tls(talk, "http/1.1")
    client.send(head(talk, "GET", "Connection: close"))
    yield from origin_tls(talk, "http/1.1")
    origin.expect(KEY)
    body = gzip.compress(ECHO, 0)
    fields = b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(body)
    yield "response head", origin, b"HTTP/1.1 200 OK\r\n" + fields
    yield "response body", origin, body
    assert gzip.decompress(talk.read_response()).decode() == f"<{talk.box.mask}>"


def websocket(talk):
    client, origin = talk.client, talk.origin
    fields = "Upgrade: websocket\r\nConnection: Upgrade"
    yield from client_tls(talk, "http/1.1")
    client.send(head(talk, "GET", fields))
    yield from origin_tls(talk, "http/1.1")
    origin.expect(KEY)
    yield "switch", origin, f"HTTP/1.1 101 Switching\r\n{fields}\r\n\r\n".encode()
    client.expect(b"\r\n\r\n")
    yield "client's frame", client, b"\x81\x88\0\0\0\0question"
    origin.expect(b"question")
    yield "origin's frame", origin, Frame(Opcode.TEXT, ECHO).serialize(mask=False)
    client.expect(b">")
    assert talk.box.mask.encode() in client.heard


def http2(talk):
    client, origin = talk.client, talk.origin
    yield from client_tls(talk, "h2")
    client.start_http2(client_side=True)
    yield "preface", client, client.engine.data_to_send()
    target = {":method": "POST", ":scheme": "https", ":authority": f"api.test:{talk.port}"}
    client.engine.send_headers(1, {**target, ":path": "/", "x-api-key": talk.box.mask}.items())
    yield "request head", client, client.engine.data_to_send()
    yield from origin_tls(talk, "h2")
    origin.start_http2(client_side=False)
    yield "origin's settings", origin, origin.engine.data_to_send()
    origin.await_event(h2.events.RequestReceived)
    assert (b"x-api-key", KEY) in origin.saw(h2.events.RequestReceived)[0].headers
    client.engine.send_data(1, b"question" * 4, end_stream=True)
    yield "request body", client, client.engine.data_to_send()
    origin.await_event(h2.events.StreamEnded)
    origin.engine.send_headers(1, [(":status", "200"), ("echo", KEY)])
    yield "response head", origin, origin.engine.data_to_send()
    origin.engine.send_data(1, ECHO)
    yield "response body", origin, origin.engine.data_to_send()
    origin.engine.end_stream(1)
    origin.send(origin.engine.data_to_send())
    client.await_event(h2.events.StreamEnded)
    mask = talk.box.mask.encode()
    assert (b"echo", mask) in client.saw(h2.events.ResponseReceived)[0].headers
    assert b"".join(event.data for event in client.saw(h2.events.DataReceived)) == b"<%s>" % mask


def dns_over_tcp(talk):
    talk.dial(STUB)
    query = dns.message.make_query("api.test", "A").to_wire()
    yield "query", talk.client, len(query).to_bytes(2, "big") + query
    talk.client.expect(socket.inet_aton(ORIGIN_V4))


BODIES = ["request body", "response head", "response body"]
STAGES = {
    socks_tunnel: ["greeting", "target", "upload", "download"],
    http1: ["CONNECT", "hello", "handshake", "request head", "origin's handshake", *BODIES],
    compressed: ["response body"],
    websocket: ["switch", "client's frame", "origin's frame"],
    http2: ["preface", "request head", "origin's handshake", "origin's settings", *BODIES],
    dns_over_tcp: ["query"],
}
EVERY_STAGE = [(script, stage) for script, stages in STAGES.items() for stage in stages]
