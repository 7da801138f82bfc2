"""The gateway's own troubles: no descriptors, no disk, no resolver, reloads and dead workers."""

import contextlib
import os
import resource
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import dns.message
import dns.rcode
import h11
import pytest

from conversations import Conversation, http1, http2, socks_tunnel
from faults import ECHO_PORT, POLICY, TELLING, open_files, reset
from gateways import STUB, Refused
from harness import eventually, output
from http2 import Reset
from wire import read_to_end

METRICS = ("127.0.0.1", 9464)


@contextlib.contextmanager
def no_descriptors(pid):
    """Whatever the process opens meanwhile fails."""

    def limit(soft):
        # Only its own user may change a process's limits, without a capability that may be missing.
        owner = os.stat(f"/proc/{pid}/task")
        words = ["prlimit", f"--pid={pid}", f"--nofile={soft}:"]
        subprocess.run(words, check=True, user=owner.st_uid, group=owner.st_gid)

    limit(3)
    try:
        yield
    finally:
        limit(resource.getrlimit(resource.RLIMIT_NOFILE)[1])


def test_without_descriptors_what_is_open_goes_on_and_what_is_new_fails_or_waits(rig, resolver):
    with contextlib.ExitStack() as stack:
        under_way = [
            stack.enter_context(Conversation(rig, script)).stop_inside(stage)
            for script, stage in [
                (socks_tunnel, "upload"),
                (http1, "request body"),
                (http2, "request body"),
            ]
        ]
        undialed = stack.enter_context(rig.box.https("api.test"))
        unresolved = stack.enter_context(rig.box.door())
        rig.turn()
        with no_descriptors(rig.worker):
            unaccepted = stack.enter_context(rig.box.door())
            unaccepted.sendall(b"CONNECT raw.test:%d HTTP/1.1\r\nHost: x\r\n\r\n" % ECHO_PORT)
            response = undialed.get("/key", X_Api_Key=rig.box.mask)
            assert response.status == 502 and "Too many open files" in response.text
            unresolved.sendall(b"CONNECT a.many.test:443 HTTP/1.1\r\nHost: x\r\n\r\n")
            assert unresolved.recv(100).startswith(b"HTTP/1.1 502")
            for talk in under_way:
                talk.go_on()
            rig.turn()
        assert unaccepted.recv(100).startswith(b"HTTP/1.1 200")
        assert undialed.get("/key", X_Api_Key=rig.box.mask).text == rig.box.mask
    assert rig.box.reaches("a.many.test")
    rig.finish()


def test_a_worker_that_dies_while_the_supervisor_has_no_descriptors_is_replaced_later(rig):
    with no_descriptors(rig.process.pid):
        rig.assert_bystander_served()
        os.kill(rig.worker, signal.SIGKILL)
        eventually(lambda: "Too many open files" in rig.process.errors.read_text())
    rig.tunnel.close()
    rig.open_tunnel()
    rig.finish(replacements=1)


def test_refused_connections_that_stay_open_count_towards_a_sandboxs_share(start_rig):
    rig = start_rig(descriptors=400)
    with contextlib.ExitStack() as stack:
        for _ in range(420):
            with contextlib.suppress(ConnectionError):
                peer = stack.enter_context(rig.box.door())
                peer.sendall(b"CONNECT unlisted.test:443 HTTP/1.1\r\nHost: x\r\n\r\n")
                assert peer.recv(100).startswith(b"HTTP/1.1 403")
        assert len(open_files(rig.worker)) < 320
        rig.assert_bystander_served()
    rig.finish()


def test_so_do_the_pipes_of_stalled_tunnels(start_rig, tcp_server):
    download = bytes(8 << 20)
    tcp_server(lambda peer: peer.recv(1) and peer.sendall(download), ECHO_PORT + 1)
    rig = start_rig(descriptors=400)
    with contextlib.ExitStack() as stack:
        tunnels = []
        with pytest.raises((Refused, ConnectionError)):
            while True:
                tunnels.append(stack.enter_context(rig.box.connect("raw.test", ECHO_PORT + 1)))
        for peer in tunnels[:25]:
            peer.sendall(b"\0")
            peer.recv(1, socket.MSG_PEEK)
        for _ in range(200):
            rig.turn()
        assert len(open_files(rig.worker)) < 320
        rig.assert_bystander_served()
        assert read_to_end(tunnels[0]) == download
    rig.finish()


def test_answered_callers_that_stay_do_not_use_up_the_supervisors_descriptors(start_rig):
    rig = start_rig(listen={"metrics": "%s:%d" % METRICS})
    with contextlib.ExitStack() as stack:
        for _ in range(300):
            peer = stack.enter_context(socket.create_connection(METRICS, 20))
            peer.sendall(b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n")
            assert read_to_end(peer).startswith(b"HTTP/1.1 200")
            assert rig.descriptors()[0] <= rig.at_start[0] + 2 * 64
    rig.finish()


@pytest.fixture
def disk(gate):
    path = gate.home / "state"
    path.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m,mode=755", "small", path], check=True)
    yield path
    subprocess.run(["umount", "--lazy", path], check=True)


def test_on_a_full_disk_no_change_is_half_made_and_no_record_is_lost(gate, disk, start_rig, api):
    gate.record = disk / "record.jsonl"
    rig = start_rig()
    late = {"name": "late", "source": "127.0.0.9", "policy": {"allow": ["a.test"]}}
    with Conversation(rig, http1) as talk:
        talk.stop_inside("response body")
        gate.execute("dd", "if=/dev/zero", f"of={disk}/filler")
        assert api.call("POST", "/v1/sandboxes", late)[0] == 500
        grant = {"rule": "a.test", "uses": 9}
        assert api.call("POST", "/v1/sandboxes/box/grants", grant)[0] == 500
        assert api.names() == ["box", "bystander"] and not rig.box.reaches("a.test")
        eventually(lambda: not rig.box.reaches("api.test"))
        talk.go_on()
        rig.turn()
    (disk / "filler").unlink()
    eventually(lambda: rig.box.reaches("api.test"))
    assert not rig.box.reaches("a.test")
    api.add(**late)
    api.grant("box", **grant)
    assert rig.box.reaches("a.test")
    rig.finish()
    assert gate.records(reason="unrecorded") and gate.records(port=talk.port, secrets=["KEY"])
    output(gate.exitgate("log", "verify", gate.record))


def test_a_dead_resolver_holds_up_only_those_who_need_it(gate, rig, api, clock, resolver):
    resolver.ttl = 3600
    assert rig.bystander.reaches("known.many.test")
    resolver.silent = True
    with contextlib.ExitStack() as stack:
        udp = stack.enter_context(rig.box.socket(kind=socket.SOCK_DGRAM))
        proxied = [stack.enter_context(rig.box.door()) for _ in range(10)]
        streams = [stack.enter_context(rig.box.socket()) for _ in range(10)]
        for number, (door, stream) in enumerate(zip(proxied, streams)):
            door.sendall(b"CONNECT a%d.many.test:443 HTTP/1.1\r\nHost: x\r\n\r\n" % number)
            query = dns.message.make_query(f"b{number}.many.test", "A").to_wire()
            stream.connect(STUB)
            stream.sendall(len(query).to_bytes(2, "big") + query)
            udp.sendto(dns.message.make_query(f"c{number}.many.test", "A").to_wire(), STUB)
        eventually(lambda: len({name for name in resolver.asked if "many" in name}) == 31)
        for peer in proxied[5:] + streams[5:]:
            reset(peer)
        assert rig.bystander.reaches("known.many.test")
        for _ in range(2):
            clock.advance(seconds=4)
            rig.turn()
            rig.turn()
        for door, stream in zip(proxied[:5], streams):
            assert b"dns_failure" in read_to_end(door)
            assert dns.message.from_wire(stream.recv(512)[2:]).rcode() == dns.rcode.SERVFAIL
        for _ in range(10):
            assert dns.message.from_wire(udp.recv(512)).rcode() == dns.rcode.SERVFAIL

        udp.sendto(dns.message.make_query("last.many.test", "A").to_wire(), STUB)
        eventually(lambda: "last.many.test" in resolver.asked)
        sandboxes = gate.settings["sandboxes"]
        for now in ({"bystander": sandboxes["bystander"]}, sandboxes):
            gate.settings["sandboxes"] = now
            gate.config()
            api.must("POST", "/v1/reload")
    resolver.silent = False
    clock.advance(seconds=4)
    rig.box.mask = api.must("GET", "/v1/sandboxes/box/environment")["KEY"]
    assert rig.box.reaches("a0.many.test")
    rig.finish()


class Load:
    """Each sandbox sends its mask in both versions of HTTP, as fast as it can."""

    def __init__(self, rig):
        self.over = threading.Event()
        self.served = {(box, way): 0 for box in (rig.box, rig.bystander) for way in (1, 2)}
        self.failed = {rig.box: 0, rig.bystander: 0}

    def _run(self, box, way):
        while not self.over.is_set():
            try:
                with (box.https if way == 1 else box.http2)("api.test") as client:
                    response = client.get("/key", X_Api_Key=box.mask)
            except (OSError, Refused, Reset, h11.RemoteProtocolError):
                response = None
            assert TELLING.decode() not in repr(response)
            if response and response.text == box.mask:
                self.served[box, way] += 1
            else:
                self.failed[box] += 1

    def __enter__(self):
        self.pool = ThreadPoolExecutor(len(self.served))
        self.jobs = [self.pool.submit(self._run, *key) for key in self.served]
        return self

    def __exit__(self, *_):
        self.over.set()
        self.pool.shutdown()
        for job in self.jobs:
            job.result()

    def await_progress(self):
        before = dict(self.served)
        eventually(lambda: all(self.served[key] > before[key] + 1 for key in before), 30)


def test_reloads_under_load_cut_only_what_they_withdraw(gate, rig, api):
    gate.settings["sandboxes"]["box"]["policy"] = "box.yaml"
    gate.config()
    with Load(rig) as load:
        for number in range(4):
            gate.write("../policy.yaml", POLICY.replace("*.many", f"*.round{number}"))
            with contextlib.ExitStack() as stack:
                talks = [stack.enter_context(Conversation(rig, one)) for one in (http1, http2)]
                for talk in talks:
                    talk.stop_inside(["request body", "response body"][number % 2])
                gate.write("../box.yaml", "allow: [a.test]")
                api.must("POST", "/v1/reload")
                for talk in talks:
                    talk.client.await_bad_news()
            gate.write("../box.yaml", POLICY)
            api.must("POST", "/v1/reload")
            load.await_progress()
    assert load.failed[rig.bystander] == 0
    rig.finish()


def test_workers_that_are_killed_under_load_leave_nothing_behind(gate, rig, clock):
    with Load(rig) as load:
        for _ in range(2):
            load.await_progress()
            with Conversation(rig, http1) as talk:
                talk.stop_inside("response body")
                os.kill(rig.worker, signal.SIGKILL)
                talk.client.await_bad_news()
                talk.origin.await_bad_news()
            rig.tunnel.close()
            rig.open_tunnel()
            clock.advance(seconds=1)
        load.await_progress()
    rig.finish(replacements=2)
    assert rig.count(action="replace_worker") == 2
    output(gate.exitgate("log", "verify", gate.record))


def test_an_inspected_connection_outlives_the_rules_that_let_it_in(gate, rig, api, clock):
    """They are freed under it, unless a request of their time is still open."""
    with rig.box.https("api.test") as one, rig.box.http2("api.test") as two:
        for number in range(2):
            with contextlib.ExitStack() as stack:
                talks = [stack.enter_context(Conversation(rig, http2)) for _ in range(number)]
                for talk in talks:
                    talk.stop_inside("response body")
                gate.write("../policy.yaml", f"{POLICY}deny: [round{number}.test]")
                api.must("POST", "/v1/reload")
                clock.advance(seconds=12)
                rig.turn()
                rig.turn()
                for talk in talks:
                    talk.go_on()
            for client in (one, two):
                assert client.get("/key", X_Api_Key=rig.box.mask).text == rig.box.mask
    rig.finish()
