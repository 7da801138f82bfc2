"""Clients and origins that stall, drip, close or reset, at every stage of every protocol."""

import contextlib
import itertools
import socket

import h2.events
import pytest

from conversations import EVERY_STAGE, LAST_CHUNK, STAGES, Conversation, http1, socks_tunnel
from faults import ECHO_PORT, reset
from gateways import STUB, Refused
from harness import eventually
from lab.network import SILENT_V4
from wire import read_to_end

LIMITED = {"greeting", "target", "CONNECT", "hello", "handshake", "request head", "preface"}
LIMITED |= {"query", "origin's handshake"}


def close(peer):
    """In good order, although input may be unread."""
    peer.shutdown(socket.SHUT_WR)


def looks_complete(end):
    return LAST_CHUNK in end.heard or bool(end.saw(h2.events.StreamEnded))


@pytest.mark.parametrize("who", ["client", "origin"])
def test_whoever_leaves_the_other_end_is_told(rig, who):
    for (script, stage), leave in itertools.product(EVERY_STAGE, [reset, close]):
        print(script.__name__, stage, leave.__name__)
        with Conversation(rig, script) as talk:
            talk.stop_inside(stage)
            leaver, other = getattr(talk, who), talk.origin if who == "client" else talk.client
            if not leaver.peer:
                continue
            rig.turn()
            leave(leaver.peer)
            if other.peer:
                other.await_bad_news()
            if other.peer and leaver is talk.speaker and stage.endswith("body"):
                assert not looks_complete(other)
            if leave is close and script is not socks_tunnel:
                leaver.await_bad_news()
            rig.turn()
    rig.finish()


def test_a_stall_ends_where_there_is_a_time_limit_and_is_waited_out_elsewhere(gate, rig, clock):
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(rig.box.door()), stack.enter_context(rig.box.socket())]
        silent[1].connect(STUB)
        silent.append(stack.enter_context(rig.box.connect("api.test", 443)))
        talks = [
            (stage, stack.enter_context(Conversation(rig, script)).stop_inside(stage))
            for script, stage in EVERY_STAGE
        ]
        rig.assert_bystander_served()
        clock.advance(minutes=6)
        rig.assert_bystander_served()
        for peer in silent:
            with contextlib.suppress(ConnectionResetError):
                read_to_end(peer)
        for stage, talk in talks:
            print(talk.stages.__name__, stage)
            if stage in LIMITED:
                talk.client.await_bad_news()
            else:
                talk.go_on()
    eventually(lambda: rig.count(reason="upstream_timeout") == 2)
    assert gate.recorded(reason="client_timeout")
    rig.finish()


def test_what_drips_a_byte_at_a_time_arrives_whole(rig):
    for script in STAGES:
        with Conversation(rig, script) as talk:
            for _, speaker, data in talk.stages:
                for byte in data:
                    speaker.send(bytes([byte]))
                    rig.turn()
    rig.finish()


def test_dripping_does_not_put_a_time_limit_off(rig, clock):
    with contextlib.ExitStack() as stack:
        talks = [
            stack.enter_context(Conversation(rig, http1)).stop_inside(stage)
            for stage in ("CONNECT", "hello", "handshake", "request head")
        ]
        for at in range(2):
            rig.turn()
            rig.turn()
            clock.advance(seconds=6)
            for talk in talks:
                with contextlib.suppress(ConnectionError):
                    talk.client.send(talk.rest[at : at + 1])
        rig.assert_bystander_served()
        eventually(lambda: rig.count(type="connection", reason="client_timeout") == len(talks), 5)
    rig.finish()


def test_a_dial_that_is_never_answered_ends_with_its_client_or_in_time(rig, clock, resolver):
    resolver.records["a.many.test"] = [SILENT_V4]
    waiting = [rig.box.door() for _ in range(10)]
    for peer in waiting:
        peer.sendall(b"CONNECT a.many.test:443 HTTP/1.1\r\nHost: x\r\n\r\n")
    eventually(lambda: rig.descriptors()[1] >= rig.at_start[1] + 2 + 2 * len(waiting))
    for peer in waiting[5:]:
        reset(peer)
    rig.assert_bystander_served()
    eventually(lambda: rig.count(reason="cancelled") == 5)
    clock.advance(seconds=16)
    rig.turn()
    for peer in waiting[:5]:
        with peer:
            assert read_to_end(peer).startswith(b"HTTP/1.1 504")
    with pytest.raises(Refused, match="connect_failed"):
        rig.box.connect("raw.test", ECHO_PORT + 1)
    assert rig.box.reaches("b.many.test")
    rig.finish()


@pytest.mark.parametrize("script, stage", [(socks_tunnel, "download"), (http1, "request body")])
def test_a_client_that_resets_behind_a_stalled_origin_is_noticed(rig, clock, script, stage):
    with Conversation(rig, script) as gone, Conversation(rig, script) as patient:
        for talk in (gone, patient):
            talk.stop_before(stage).client.send(b"fffffff\r\n")
            talk.client.send_until_stuck(rig)
        reset(gone.client.peer)
        clock.advance(seconds=31)
        rig.turn()
        eventually(lambda: rig.count(type="close", port=gone.port))
        assert not rig.count(type="close", port=patient.port)
        patient.origin.expect(bytes(1000))
    rig.finish()
