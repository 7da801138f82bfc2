"""HTTP/1.1 through an inspecting gateway."""

import os
import queue
import socket
import threading
import time

import h11
import pytest

from harness import eventually
from wire import echo, read_exactly, read_to_end

POLICY = "{allow: [a.test], inspect: all}"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.fixture
def client(gateway):
    with gateway(POLICY).https("a.test") as made:
        yield made


def sends(data, close=False):
    def handler(request):
        request.read()
        request.send(data)
        request.closed = close

    return handler


def test_a_message_with_nothing_to_swap_arrives_byte_for_byte(client, origin):
    head = (
        b"POST /a%2Fb/../c//d?X-Amz-Signature=%7e&x=+ HTTP/1.1\r\nhOsT: a.test\r\nX-One: 1\r\n"
        b"Content-Length: 4\r\nx-one: caf\xe9\r\nAuthorization: Bearer its-own\r\n\r\n"
    )
    reply = b"HTTP/1.1 299 Odd\r\nset-Cookie: a\r\nContent-Length: 2\r\nSet-Cookie: b\r\n\r\nok"
    origin.handlers["/"] = sends(reply)
    client.peer.sendall(head + b"body")
    assert read_exactly(client.peer, len(reply)) == reply
    assert (origin.requests[0].head, origin.requests[0].body) == (head, b"body")


def test_every_framing_ends_at_once_and_the_connection_lives_on(client, origin):
    origin.handlers["/chunked"] = sends(
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n2;x=y\r\nhi\r\n0\r\nSum: 1\r\n\r\n"
    )
    origin.handlers["/204"] = sends(b"HTTP/1.1 204 No Content\r\n\r\n")
    origin.handlers["/304"] = sends(b"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n")
    assert client.get().text == "hello from a.test\n"
    chunked = client.get("/chunked")
    assert (chunked.body, chunked.trailers) == (b"hi", {"sum": "1"})
    assert client.request("HEAD").headers["content-length"] == "18"
    assert [client.get(path).status for path in ("/204", "/304", "/")] == [204, 304, 200]
    assert len(origin.connections) == 1


def test_a_chunked_upload_keeps_its_trailers(client, origin):
    body = b"3\r\nabc\r\n1;x\r\nd\r\n0\r\nSum: 4\r\n\r\n"
    assert client.request("PUT", "/", {"Transfer-Encoding": "chunked"}, body).status == 200
    assert (origin.requests[0].body, origin.requests[0].trailers) == (b"abcd", b"Sum: 4\r\n\r\n")


def test_events_are_not_held_in_a_buffer(client, origin):
    events = queue.Queue()

    def stream(request):
        request.send(CHUNKED)
        while event := events.get(timeout=20):
            request.send(b"%x\r\n%s\r\n" % (len(event), event))
        request.send(b"0\r\n\r\n")

    origin.handlers["/"] = stream
    client.send()
    assert client.head().status == 200
    pieces = client.pieces()
    for event in (b"data: one\n\n", b"data: two\n\n"):
        events.put(event)
        assert next(pieces) == event
    events.put(None)
    assert list(pieces) == []


@pytest.mark.parametrize(
    "partial",
    [CHUNKED + b"2\r\nhi\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhi"],
    ids=["chunked", "sized"],
)
def test_a_cut_response_never_looks_complete(gate, client, origin, partial):
    origin.handlers["/"] = sends(partial, close=True)
    with pytest.raises((OSError, h11.RemoteProtocolError)):
        client.get()
    assert gate.recorded(reason="upstream_closed")


def test_a_body_may_end_with_the_connection(gateway, origin):
    origin.handlers["/"] = sends(b"HTTP/1.0 200 OK\r\n\r\nall of it", close=True)
    with gateway(POLICY).http("a.test") as client:
        assert client.get().text == "all of it"


def test_interim_responses_are_passed_on(client, origin):
    client.send("PUT", "/", {"Expect": "100-continue", "Content-Length": 4})
    assert client.head("PUT").status == 100
    client.peer.sendall(b"body")
    assert client.read("PUT").status == 200 and origin.requests[0].body == b"body"

    hints = b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
    origin.handlers["/"] = sends(hints + b"HTTP/1.1 204 No Content\r\n\r\n")
    client.send()
    assert client.head().headers == {"link": "</a>"} and client.read().status == 204


def test_an_early_response_reaches_a_client_that_is_still_sending(client, origin):
    def refuse(request):
        request.reply(b"too large", "413 Too Large", {"Connection": "close"})
        time.sleep(0.2)
        request.closed = True

    origin.handlers["/"] = refuse
    client.send("PUT", "/", {"Content-Length": 1 << 30})
    client.peer.sendall(bytes(50_000))
    response = client.read("PUT")
    assert (response.status, response.text) == (413, "too large")


def test_pipelined_requests_are_each_judged_and_answered_in_order(client, origin):
    origin.handlers["/"] = lambda request: request.reply(request.path.encode())
    hosts = [b"a.test", b"evil.test", b"a.test"]
    client.peer.sendall(
        b"".join(b"GET /%d HTTP/1.1\r\nHost: %s\r\n\r\n" % pair for pair in enumerate(hosts))
    )
    first, second, third = client.read(), client.read(), client.read()
    assert (first.text, second.status, third.text) == ("/0", 403, "/2")


def test_an_http_1_0_client_gets_no_chunks(gateway, origin):
    origin.handlers["/"] = sends(CHUNKED + b"2\r\nhi\r\n0\r\n\r\n")
    with gateway(POLICY).tls("a.test") as peer:
        peer.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert read_to_end(peer).endswith(b"Connection: close\r\n\r\nhi")
    assert origin.requests[0].host == "a.test"


def test_a_client_that_half_closes_still_gets_its_reply(gateway, origin):
    body = os.urandom(1 << 20)
    origin.handlers["/"] = lambda request: request.reply(body)
    with gateway(POLICY).http("a.test") as client:
        client.send()
        client.peer.shutdown(socket.SHUT_WR)
        assert client.read().body == body


def test_a_redirect_is_relayed_and_its_target_is_judged_by_itself(gate, origin):
    moved = {"Location": "https://storage.test/blob"}
    origin.handlers["/file"] = lambda request: request.reply(b"", "302 Found", moved)
    done = gate.run("curl -sL https://a.test/file", policy=POLICY)
    assert done.returncode != 0 and "allow: [storage.test]" in done.stderr
    done = gate.run("curl -sL https://a.test/file", "--allow storage.test", POLICY)
    assert done.stdout == "hello from storage.test\n"


def test_only_a_websocket_upgrade_is_passed_on(client, origin):
    def switch(request):
        request.send(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n")
        echo(request.peer)

    origin.handlers["/socket"] = switch
    assert client.get(Upgrade="h2c", Connection="Upgrade", HTTP2_Settings="AAMA").status == 200
    assert set(origin.requests[0].headers) == {"host"}
    client.send("GET", "/socket", {"Upgrade": "websocket", "Connection": "Upgrade"})
    assert client.head().status == 101
    client.peer.sendall(b"\x81\x02hi")
    assert read_exactly(client.peer, 4) == b"\x81\x02hi"


@pytest.mark.parametrize(
    "fields",
    [
        b"Content-Length: 4\r\nContent-Length: 5",
        b"Content-Length: 4\r\nTransfer-Encoding: chunked",
        b"Content-Length: +4",
        b"Transfer-Encoding: gzip, chunked",
        b"Transfer-Encoding : chunked",
        b"X: 1\r\n Transfer-Encoding: chunked",
        b"X: 1\nTransfer-Encoding: chunked",
        b"Host: b.test",
    ],
)
def test_ambiguous_framing_is_refused_and_never_forwarded(gate, client, origin, fields):
    response = client.raw(b"POST / HTTP/1.1\r\nHost: a.test\r\n" + fields + b"\r\n\r\n0\r\n\r\n")
    assert (response.status, response.headers["connection"]) == (400, "close")
    assert origin.requests == [] and gate.recorded(reason="bad_request")["detail"] in response.text


@pytest.mark.parametrize(
    "reply",
    [
        b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        b"HTTP/1.1 101 OK\r\nUpgrade: h2c\r\n\r\n",
        b"SSH-2.0-server\r\n\r\n",
    ],
)
def test_a_malformed_response_is_a_502(client, origin, reply):
    origin.handlers["/bad"] = sends(reply)
    response = client.get("/bad")
    assert response.status == 502 and "bad_response" in response.headers["proxy-status"]
    assert client.get().status == 200


def test_upstream_connections_are_pooled_across_clients(gateway, origin):
    relay = gateway(POLICY)
    assert all(relay.reaches("a.test") for _ in range(5))
    assert len(origin.connections) == 1


@pytest.mark.parametrize("method, status, times", [("GET", 200, 2), ("POST", 502, 1)])
def test_only_an_idempotent_request_is_replayed(client, origin, method, status, times):
    first = threading.Lock()

    def drop_once(request):
        request.closed = first.acquire(blocking=False)
        if not request.closed:
            request.reply()

    origin.handlers["/once"] = drop_once
    assert client.get().status == 200
    assert client.request(method, "/once").status == status
    assert [request.path for request in origin.requests].count("/once") == times


def test_a_client_that_leaves_is_recorded_as_a_cancel(gate, client, origin):
    origin.handlers["/"] = lambda request: read_to_end(request.peer)
    client.send()
    eventually(lambda: origin.requests)
    client.peer.close()
    assert gate.recorded(reason="cancelled")["verdict"] == "allow"
