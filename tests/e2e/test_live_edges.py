"""Changes of access that meet something half done, and ways round a deny."""

import concurrent.futures
import json
import os
import socket
import threading
import time
from pathlib import Path

import pytest

from gateways import Refused, start
from harness import TOKEN, eventually, output
from lab import network
from test_live import is_alive
from wire import echo

NO_DELETE = 'deny: [{host: a.test, requests: ["DELETE /**"]}]'
HOUR = {"for": "1h"}


def reload(gate, policy):
    gate.write("../policy.yaml", policy)
    output(gate.manage("reload"))


def statuses(running, port=443):
    return [running.https("a.test", port).request(verb, "/").status for verb in ("GET", "DELETE")]


@pytest.mark.parametrize(
    "policy, port",
    [
        ('allow: [{host: "a.test:443", protocol: tcp}]', 443),
        ('allow: ["a.test:8443"]', 8443),
        ("unlisted: learn", 8443),
    ],
)
def test_no_policy_hides_a_request_from_the_baseline(gate, policy, port):
    gate.write("../base.yaml", NO_DELETE)
    assert statuses(start(gate, "connect", policy, baseline="base.yaml"), port) == [200, 403]


def test_nor_from_its_detector(gate):
    gate.write("../base.yaml", "{inspect: all, detect: {state_changing_get: block}}")
    policy = 'allow: [{host: "a.test:443", protocol: tcp}]'
    client = start(gate, "connect", policy, baseline="base.yaml").https("a.test")
    assert [client.get(path).status for path in ("/", "/w?action=delete")] == [200, 403]


def test_no_grant_hides_one_from_a_deny(gate, api):
    running = start(gate, "connect", NO_DELETE)
    api.grant("box", {"host": "a.test:443", "protocol": "tcp"}, **HOUR)
    assert statuses(running) == [200, 403]


def test_a_shut_sandbox_has_no_grants_either(gate, api):
    token = gate.write("../token", TOKEN)
    lent = {"k": {"from": {"file": "token"}, "hosts": ["a.test"]}}
    gate.settings.update(listen={"proxy": "127.0.0.1:3128"}, secrets=lent)
    daemon = gate.serve()
    secrets = {"K": {"from": {"gateway": "k"}, "hosts": ["a.test"]}}
    api.add("ci", source="127.0.0.1", policy={"allow": ["a.test"], "secrets": secrets})
    api.grant("ci", "b.test", **HOUR)

    def reaches():
        return gate.execute("curl", "-sfx", "127.0.0.1:3128", "http://b.test/").returncode == 0

    daemon.kill()
    daemon.wait()
    token.unlink()
    gate.serve()
    assert not reaches()
    gate.write("../token", TOKEN)
    output(gate.manage("reload"))
    assert reaches()


# Half done


def test_a_dial_under_way_is_judged_again(gate, world, resolver):
    resolver.records["p.test"] = [network.PRIVATE_V4]
    running = start(gate, "connect", 'allow: [{host: "p.test:9000", private: [10.20.0.0/16]}]')
    with world.network.bind(9000) as server, concurrent.futures.ThreadPoolExecutor() as pool:
        server.listen(0)
        with running.connect("p.test", 9000):  # This fills the backlog.
            second = pool.submit(running.connect, "p.test", 9000)
            eventually(lambda: output(gate.execute("ss", "-Htn", "state", "syn-sent")))
            reload(gate, 'allow: ["p.test:9000"]')
            server.accept()[0].close()
            with pytest.raises(Refused):
                second.result()
    assert gate.recorded(reason="private_address")


@pytest.mark.parametrize("revoked", [False, True])
def test_so_is_a_handshake(gate, api, world, resolver, tcp_server, revoked):
    resolver.records["p.test"] = [network.PRIVATE_V4]
    greeted, go_on = threading.Event(), threading.Event()

    def slow(peer):
        peer.recv(1, socket.MSG_PEEK)
        greeted.set()
        go_on.wait(10)
        tls = world.authority.server_context("p.test").wrap_socket(peer, server_side=True)
        while tls.recv(4096):
            tls.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")

    tcp_server(slow, 9001)
    running = start(gate, "connect", 'allow: [{host: "p.test:9001", inspect: true}]')
    grant = api.grant("box", {"host": "p.test:9001", "private": ["10.20.0.0/16"]}, **HOUR)
    client = running.https("p.test", 9001)
    client.send()
    assert greeted.wait(10)
    if revoked:
        api.must("DELETE", f"/v1/grants/{grant['id']}")
    go_on.set()
    assert client.read().status == (403 if revoked else 200)


def test_an_order_ends_with_its_caller(gate, api):
    gate.settings.update(listen={"proxy": "127.0.0.1:3128"})
    gate.serve()
    script = gate.write("slow.sh", f"cd {gate.work}; touch asked; sleep 0.5; echo {TOKEN}")
    secret = {"from": {"command": f"sh {script}"}, "hosts": ["a.test"]}
    gate.write("slow.yaml", json.dumps({"allow": ["a.test"], "secrets": {"K": secret}}))
    words = ["sandbox", "add", "x", "-p", "slow.yaml", "--source", "127.0.0.9"]
    caller = gate.spawn(gate.binary, *words, "-c", gate.config())
    eventually((gate.work / "asked").exists)
    caller.kill()
    time.sleep(1)
    assert api.names() == []
    output(gate.manage(*words))
    assert api.names() == ["x"]


def test_a_pipe_does_not_hold_the_gateway_up(gate, api):
    running = start(gate, "connect", "allow: [a.test]")
    (gate.home / "policy.yaml").unlink()
    os.mkfifo(gate.home / "policy.yaml")
    assert "it is a pipe" in gate.manage("reload").stderr
    assert running.https("a.test").get("/").status == 200

    words = "sandbox add z -p /dev/stdin --source 127.0.0.11".split()
    output(gate.manage(*words, input="allow: [b.test]"))
    assert "z" in api.names()


# Counted grants


def test_a_spent_grant_covers_only_what_spent_it(gate, api, tcp_server):
    tcp_server(echo)
    running = start(gate, "connect", "allow: [b.test]")
    api.grant("box", "a.test:9000", uses=1)
    paid = running.connect("a.test", 9000)
    timed = api.grant("box", "*.test:9000", **HOUR)
    others = [running.connect("a.test", 9000) for _ in range(3)]
    assert all(map(is_alive, [paid, *others]))
    api.must("DELETE", f"/v1/grants/{timed['id']}")
    assert is_alive(paid) and not any(map(is_alive, others))


def test_to_move_to_a_counted_grant_takes_a_use(gate, api, tcp_server):
    tcp_server(echo)
    running = start(gate, "connect", 'allow: ["a.test:9000"]')
    tunnels = [running.connect("a.test", 9000) for _ in range(4)]
    assert all(map(is_alive, tunnels))
    api.grant("box", "a.test:9000", uses=2)
    reload(gate, "allow: [b.test]")
    assert sum(map(is_alive, tunnels)) == 2


def test_changes_do_not_pile_up_behind_an_open_tunnel(gate, api, tcp_server):
    tcp_server(echo)
    gate.environment["ASAN_OPTIONS"] = (
        gate.environment.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0"
    )
    tunnel = start(gate, "connect", 'allow: ["a.test:9000"]', workers=1).connect("a.test", 9000)
    status = Path(f"/proc/{api.workers()[0]}/statm")
    before = int(status.read_text().split()[1])
    for number in range(100):
        api.open("POST", "/v1/sandboxes/box/grants", {"rule": f"h{number}.test", **HOUR}).read()
    assert (int(status.read_text().split()[1]) - before) * 4096 < 16 << 20 and is_alive(tunnel)


# Secrets

SECRET = '{allow: [a.test], secrets: {K: {from: {file: %s}, hosts: [a.test], requests: ["%s"]}}}'


def test_what_an_earlier_source_gave_is_still_scrubbed(gate, origin):
    origin.handlers["/echo"] = lambda request: request.reply(TOKEN.encode())
    gate.write("../first", TOKEN)
    gate.write("../second", TOKEN[:-4] + "next")
    running = start(gate, "connect", SECRET % ("first", "GET /**"))
    for _ in range(2):
        assert running.https("a.test").get("/echo").body.decode() == running.environment["K"]
        reload(gate, SECRET % ("second", "GET /**"))


def test_a_request_ends_when_its_secret_no_longer_covers_it(gate, origin):
    done = threading.Event()
    origin.handlers["/slow"] = lambda request: done.wait(10)
    gate.write("../token", TOKEN)
    running = start(gate, "connect", SECRET % ("token", "GET /**"))
    client = running.https("a.test")
    client.send("GET", "/slow", {"Authorization": f"Bearer {running.environment['K']}"})
    eventually(lambda: origin.requests)
    reload(gate, SECRET % ("token", "GET /slow"))
    assert not gate.records(reason="withdrawn")
    reload(gate, SECRET % ("token", "GET /other"))
    assert client.read().status == 403
    done.set()


def test_streams_count_towards_a_sandboxs_share_of_descriptors(gate, api, origin):
    done = threading.Event()
    origin.handlers["/slow"] = lambda request: done.wait(30)
    gate.prefix = ["prlimit", "--nofile=400"]
    running = start(gate, "connect", "{allow: [a.test], inspect: all}", workers=1)
    api.add("other", source="127.0.0.8", policy={"allow": ["b.test"]})
    links = [running.http2("a.test") for _ in range(6)]
    for link in links:
        for _ in range(90):
            link.open("GET", "/slow")
    try:
        assert "descriptors" in json.dumps(gate.recorded(reason="limit"))
        words = "curl -sf --interface 127.0.0.8 -x 127.0.0.1:3128 http://b.test/"
        output(gate.execute(*words.split()))
    finally:
        done.set()
        for link in links:
            link.over = True
