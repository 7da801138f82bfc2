"""The soak's load. A round does a little of everything, and checks that each thing worked."""

import collections
import gzip
import itertools
import socket

import dns.message
import dns.rcode
import pytest

from conversations import EVERY_STAGE, STAGES, Conversation
from faults import ECHO_PORT, POLICY, Sandbox, reset
from gateways import STUB, Refused
from harness import TOKEN
from wire import read_exactly

ADDRESSES = [f"203.0.113.{last}" for last in range(100, 108)]
# More than a sandbox's caches hold: 4,096 answers, 32,768 issued addresses, 1,024 certificates.
NAMES_TO_FILL, CERTIFICATES_TO_FILL = 5000, 1200
BULK = bytes(range(256)) * 256


class Traffic:
    def __init__(self, rig):
        self.rig, self.box, self.api, self.world = rig, rig.box, rig.api, rig.gate.world
        self.context = self.box.context()
        self.done = collections.Counter()
        self.numbers = itertools.count()
        self.scripts, self.stages = itertools.cycle(STAGES), itertools.cycle(EVERY_STAGE)
        packed = gzip.compress(BULK + TOKEN.encode())
        self.world.origin.handlers["/packed"] = lambda request: request.reply(
            packed, headers={"Content-Encoding": "gzip"}
        )
        self.reload()
        # These stay open throughout, for what piles up only as long as a connection lasts.
        self.lasting = [self.box.https("api.test"), self.box.http2("api.test")]

    def close(self):
        for client in self.lasting:
            client.__exit__()

    def new_name(self, domain):
        name = f"n{next(self.numbers):09}.{domain}"
        self.world.resolver.records[name] = ADDRESSES
        return name

    def fill_caches(self):
        for _ in range(NAMES_TO_FILL):
            self.look_up()
        for _ in range(CERTIFICATES_TO_FILL):
            self.get_certificate()
        self.done.clear()

    def look_up(self):
        assert sorted(self.box.resolve(self.new_name("many.test"))) == ADDRESSES
        self.done["new names"] += 1

    def get_certificate(self):
        name = self.new_name("inspected.test")
        self.context.wrap_socket(self.box.connect(name, 443), server_hostname=name).close()
        self.done["new certificates"] += 1

    def look_up_by_tcp(self):
        query = dns.message.make_query(self.new_name("many.test"), "A").to_wire()
        with self.box.socket() as peer:
            peer.connect(STUB)
            peer.sendall(len(query).to_bytes(2, "big") + query)
            size = int.from_bytes(read_exactly(peer, 2), "big")
            assert socket.inet_aton(ADDRESSES[0]) in read_exactly(peer, size)
        self.done["new names"] += 1

    def tunnel(self):
        with self.box.connect("raw.test", ECHO_PORT) as peer:
            peer.sendall(BULK)
            assert read_exactly(peer, len(BULK)) == BULK
        self.rig.turn()
        self.done["tunnels"] += 1

    def request(self):
        self.rig.assert_served(self.rig.bystander)
        for client in self.lasting:
            response = client.get(f"/packed?{next(self.numbers)}", X_Api_Key=self.box.mask)
            assert gzip.decompress(response.body) == BULK + self.box.mask.encode()
        self.done["scrubbed responses"] += 1 + len(self.lasting)

    def converse(self):
        with Conversation(self.rig, next(self.scripts)) as talk:
            for _, speaker, data in talk.stages:
                speaker.send(data)
        self.done["whole conversations"] += 1

    def be_refused(self):
        name = f"n{next(self.numbers):09}.unlisted.test"
        assert self.box.ask(name).rcode() == dns.rcode.NXDOMAIN
        with pytest.raises(Refused, match="unlisted"):
            self.box.connect(name, 443)
        self.done["refusals"] += 2

    def break_off(self):
        script, stage = next(self.stages)
        for who in ("client", "origin"):
            with Conversation(self.rig, script) as talk:
                leaver = getattr(talk.stop_inside(stage), who)
                other = talk.origin if who == "client" else talk.client
                if leaver.peer and other.peer:
                    reset(leaver.peer)
                    other.await_bad_news()
            self.done["faults"] += 1

    def host_a_guest(self):
        name = f"guest{next(self.numbers):09}"
        policy = self.rig.gate.write("guest.yaml", f"{POLICY}deny: [{name}.test]")
        self.api.add(name, source="127.0.0.9", policy_file=str(policy), labels={"task": name})
        guest = Sandbox(self.rig, name, "127.0.0.9")
        self.rig.assert_served(guest)
        with guest.connect("raw.test", ECHO_PORT):
            self.api.must("DELETE", f"/v1/sandboxes/{name}")
        self.done["sandboxes"] += 1

    def grant(self):
        name = self.new_name("granted.test")
        grant = self.api.grant("box", f"{name}:{ECHO_PORT}", **{"for": "1h"})
        with self.box.connect(name, ECHO_PORT):
            self.api.must("DELETE", f"/v1/grants/{grant['id']}")
        with pytest.raises(Refused):
            self.box.connect(name, ECHO_PORT)
        self.done["grants"] += 1

    def reload(self):
        inspected = '[{host: "*.inspected.test", inspect: true}, '
        policy = POLICY.replace("allow: [", f"allow: {inspected}")
        self.rig.gate.write("../policy.yaml", f"{policy}deny: [n{next(self.numbers):09}.test]")
        self.api.must("POST", "/v1/reload")
        self.done["reloads"] += 1

    def round(self):
        for _ in range(5):
            for step in (self.look_up, self.look_up_by_tcp, self.tunnel, self.request):
                step()
            for step in (self.get_certificate, self.converse, self.be_refused, self.break_off):
                step()
        self.host_a_guest()
        self.grant()
        self.reload()
        self.forget()

    def forget(self):
        """The mocks remember all that they see."""
        self.world.origin.requests.clear()
        self.world.resolver.asked.clear()
        self.world.resolver.records.clear()
        self.lasting[1].streams.clear()
