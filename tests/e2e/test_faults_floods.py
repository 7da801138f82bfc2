"""HTTP/2 floods from either side, and compression bombs."""

import contextlib
import gzip
import socket
import ssl

import h2.events
import pytest

from conversations import Conversation, compressed, http2
from faults import reset
from harness import eventually

DATA, HEADERS, PRIORITY, RESET, SETTINGS, _, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = range(10)
END_STREAM, END_HEADERS, ACK = 1, 4, 1
MEBIBYTES_OF_GROWTH = 32


def frame(kind, flags=0, stream=0, payload=b""):
    size = len(payload).to_bytes(3, "big")
    return size + bytes([kind, flags]) + stream.to_bytes(4, "big") + payload


def request(talk, stream, more=b""):
    """A GET that needs nothing of the header table."""
    authority = b"api.test:%d" % talk.port
    fields = b"\x82\x87\x84\x01" + bytes([len(authority)]) + authority + more
    return frame(HEADERS, END_STREAM | END_HEADERS, stream, fields)


def each_stream(count, frames):
    return b"".join(frames(stream) for stream in range(3, 3 + 2 * count, 2))


# A field of 4,000 bytes goes into the table, and each further byte repeats it.
HEADER_BOMB = b"\x40\x01x\x7f\xa1\x1e" + b"v" * 4000 + b"\xbe" * 12000
CANCEL = (8).to_bytes(4, "big")

CLIENT_FLOODS = {
    "resets": lambda talk: each_stream(
        3000, lambda n: request(talk, n) + frame(RESET, 0, n, CANCEL)
    ),
    "resets that it provokes": lambda talk: each_stream(
        3000, lambda n: request(talk, n) + frame(WINDOW_UPDATE, 0, n, bytes(4))
    ),
    "streams": lambda talk: frame(SETTINGS, ACK) + each_stream(3000, lambda n: request(talk, n)),
    "a head without end": lambda talk: frame(HEADERS, 0, 3) + frame(CONTINUATION, 0, 3) * 3000,
    "pings": lambda talk: frame(PING, payload=bytes(8)) * 30000,
    "settings": lambda talk: frame(SETTINGS) * 30000,
}
ORIGIN_FLOODS = {
    "a head without end": frame(HEADERS, 0, 1) + frame(CONTINUATION, 0, 1) * 3000,
    "a head that unpacks to 48 MB": frame(HEADERS, END_HEADERS, 1, b"\x88" + HEADER_BOMB),
    "interim heads": frame(HEADERS, END_HEADERS, 1, b"\x08\x03103") * 3000,
    "pings": frame(PING, payload=bytes(8)) * 30000,
    "settings": frame(SETTINGS) * 30000,
}


def pour(rig, end, flood):
    """The start of it comes all at once, however slow the test is."""
    with rig.worker_stopped():
        end.send(flood[:30000])
    with contextlib.suppress(ConnectionError):
        end.send(flood[30000:])
    rig.assert_bystander_served()


def await_goodbye(end):
    """The frames are read here, since its engine knows nothing of the flood's streams."""
    end.engine, at = None, 0
    with contextlib.suppress(ConnectionError, ssl.SSLError):
        while end.heard[at + 3 : at + 4] != bytes([GOAWAY]):
            if len(end.heard) > at + 3:
                at += 9 + int.from_bytes(end.heard[at : at + 3], "big")
            else:
                end.listen()


def test_a_clients_flood_gets_a_goaway(rig):
    before = rig.box.peak_memory()
    for name, flood in CLIENT_FLOODS.items():
        print(name)
        with Conversation(rig, http2) as talk:
            talk.stop_before("response head")
            pour(rig, talk.client, flood(talk))
            await_goodbye(talk.client)
            reset(talk.client.peer)
            talk.origin.await_bad_news()
            assert len(talk.origin.saw(h2.events.RequestReceived)) <= 200
    assert rig.box.peak_memory() - before < MEBIBYTES_OF_GROWTH
    rig.finish()


def test_an_origins_flood_is_a_502(rig):
    before = rig.box.peak_memory()
    for name, flood in ORIGIN_FLOODS.items():
        print(name)
        with Conversation(rig, http2) as talk:
            talk.stop_before("response head")
            pour(rig, talk.origin, flood)
            talk.client.await_event(h2.events.ResponseReceived)
            assert (b":status", b"502") in talk.client.saw(h2.events.ResponseReceived)[0].headers
    assert rig.box.peak_memory() - before < MEBIBYTES_OF_GROWTH
    rig.finish()


def test_frames_that_ask_for_nothing_are_borne(rig):
    with Conversation(rig, http2) as talk:
        talk.stop_before("request body")
        unknown = frame(0xEE, payload=bytes(100))
        priorities = each_stream(10000, lambda n: frame(PRIORITY, 0, n, bytes(5)))
        pour(rig, talk.client, frame(DATA, 0, 1) * 10000 + unknown * 10000 + priorities)
        pour(rig, talk.origin, unknown * 10000)
        talk.go_on()
    rig.finish()


def test_heads_that_unpack_to_48_mb_each_are_refused_in_flat_memory(rig):
    before = rig.box.peak_memory()
    with Conversation(rig, http2) as talk:
        talk.stop_before("response head")
        pour(rig, talk.client, each_stream(8, lambda n: request(talk, n, HEADER_BOMB)))
        eventually(lambda: rig.count(reason="head_too_large") == 8)
        assert len(talk.origin.saw(h2.events.RequestReceived)) == 1
    assert rig.box.peak_memory() - before < MEBIBYTES_OF_GROWTH
    rig.finish()


def clog(rig, end):
    """Has the gateway queue answers for an end that never reads, until it gives that end up."""
    given_up = rig.count(reason="bad_request") + rig.count(reason="bad_response") + 1
    while rig.count(reason="bad_request") + rig.count(reason="bad_response") < given_up:
        for _ in range(50):
            end.send(frame(PING, payload=bytes(8)) * 400)
            rig.turn()


@pytest.mark.parametrize("ends", ["in time", "by quarantine"])
def test_last_bytes_that_are_never_taken_are_not_kept_for_ever(rig, api, clock, ends):
    with Conversation(rig, http2) as one, Conversation(rig, http2) as other:
        clog(rig, one.stop_before("response head").client)
        clog(rig, other.stop_before("response head").origin)
        reset(one.origin.peer)
        reset(other.client.peer)
        if ends == "in time":
            clock.advance(minutes=6)
        else:
            api.must("POST", "/v1/sandboxes/box/quarantine")
            api.must("POST", "/v1/sandboxes/box/release")
        rig.assert_descriptors_return()
    rig.finish()


def chunked(body, size):
    pieces = [body[at : at + size] for at in range(0, len(body), size)]
    return b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in [*pieces, b""])


@pytest.mark.parametrize("chunk_size", [1 << 20, 200])
def test_a_compression_bomb_takes_turns_with_other_sandboxes(gate, rig, chunk_size):
    bomb = gzip.compress(bytes(12 << 20))
    with Conversation(rig, compressed) as talk:
        talk.stop_before("response head")
        talk.origin.send(b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n")
        # A stored object passes as it is, so no slow client holds the unpacking back.
        talk.origin.send(b'ETag: "1"\r\nTransfer-Encoding: chunked\r\n\r\n')
        talk.client.expect(b"\r\n\r\n")
        with rig.worker_stopped():
            talk.origin.send(chunked(bomb, chunk_size))
            other = rig.bystander.door()
            other.sendall(b"CONNECT unlisted.test:443 HTTP/1.1\r\nHost: x\r\n\r\n")
        with other:
            assert other.recv(100).startswith(b"HTTP/1.1 403")
        assert talk.read_response() == bomb
    bomb_ended = gate.recorded(type="close", port=talk.port)
    assert gate.recorded(host="unlisted.test")["seq"] < bomb_ended["seq"]
    rig.finish()


def test_bombs_that_nobody_reads_take_no_memory_and_end_with_their_clients(rig):
    bomb = gzip.compress(bytes(1 << 20)) * 200
    before = rig.box.peak_memory()
    with contextlib.ExitStack() as stack:
        for _ in range(3):
            talk = stack.enter_context(Conversation(rig, compressed)).stop_before("response head")
            talk.origin.peer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
            talk.origin.send(b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + bomb)
            talk.client.expect(b"200 OK")
        rig.assert_bystander_served()
    assert rig.box.peak_memory() - before < MEBIBYTES_OF_GROWTH
    rig.finish()
