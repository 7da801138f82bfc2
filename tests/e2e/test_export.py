"""The filters of `log`, and `log export --ocsf`."""

import datetime
import json

import pytest

from gateways import start
from harness import output
from lab import network
from records import HOSTILE, REFUSED, write_record

# Of OCSF 1.5.0: what every class requires, and what it may also have, with `security_control`.
REQUIRED = set("activity_id category_uid class_uid metadata severity_id time type_uid".split())
COMMON = """
    activity_name category_name class_name type_name severity count message unmapped status
    status_id status_code status_detail action action_id disposition disposition_id firewall_rule
    policy is_alert
"""
NETWORK = "src_endpoint dst_endpoint connection_info traffic"
# For each class: its activities, attributes of which it needs one, and its others.
CLASSES = {
    2004: ("Create Update Close", "finding_info", "evidences"),
    3004: (
        "Create Read Update Delete Move Enroll Unenroll Enable Disable Activate Deactivate "
        "Suspend Resume",
        "entity",
        "actor comment",
    ),
    4001: ("Open Close Reset Fail Refuse Traffic Listen", "src_endpoint dst_endpoint", NETWORK),
    4002: ("Connect Delete Get Head Options Post Put Trace", "http_request http_response", NETWORK),
    4003: (
        "Query Response - - - Traffic",
        "src_endpoint",
        f"{NETWORK} query answers rcode rcode_id",
    ),
}
SEVERITIES = "Unknown Informational Low Medium High".split()


def conform(event):
    activities, needed, optional = (words.split() for words in CLASSES[event["class_uid"]])
    assert REQUIRED <= set(event) <= {*REQUIRED, *COMMON.split(), *needed, *optional}
    assert set(needed) & set(event)
    activity = event["activity_id"]
    assert activity == 99 or activities[activity - 1] == event["activity_name"]
    assert event["type_uid"] == event["class_uid"] * 100 + activity
    assert event["category_uid"] == event["class_uid"] // 1000
    assert SEVERITIES[event["severity_id"]] == event["severity"]
    assert event["metadata"]["version"] == "1.5.0"
    assert event["metadata"]["product"]["name"] == "exitgate"
    assert ("action_id" in event) == (event["metadata"].get("profiles") == ["security_control"])
    return event


def export(gate, *flags):
    text = output(gate.exitgate("log", "export", "--ocsf", *flags, gate.record))
    return [conform(json.loads(line)) for line in text.splitlines()]


def only(events, type_uid):
    (event,) = [event for event in events if event["type_uid"] == type_uid]
    return event


def test_a_real_record_becomes_events_of_each_class(gate):
    relay = start(gate, "connect", "allow: [{host: a.test, access: read}]")
    relay.resolve("a.test")
    with relay.https("a.test") as client:
        client.get("/wiki.cgi?action=delete&id=Home")
    gate.recorded(type="close")
    assert not relay.reaches("b.test")
    output(gate.manage("sandbox", "quarantine", "box"))
    assert relay.stop() == 0
    events = export(gate)

    lookup = only(events, 400306)
    assert lookup["query"] == {"hostname": "a.test", "type": "A"} and lookup["rcode_id"] == 0
    assert lookup["answers"] == [{"rdata": network.ORIGIN_V4, "type": "A"}]

    request, stored = only(events, 400203), gate.recorded(type="request")
    url = {"hostname": "a.test", "port": 443, "path": "/wiki.cgi", "query_string": stored["query"]}
    assert request["http_request"] == {"http_method": "GET", "url": url}
    assert request["http_response"] == {"code": 403}
    assert (request["action_id"], request["disposition_id"], request["status_id"]) == (2, 2, 2)
    assert request["firewall_rule"]["name"] == stored["rule"]
    assert request["policy"]["uid"] == stored["policy"]
    assert request["src_endpoint"]["name"] == "box"
    assert "{ip}:{port}".format(**request["src_endpoint"]) == stored["client"]
    moment = datetime.datetime.fromisoformat(stored["time"])
    assert request["time"] == round(moment.timestamp() * 1000)

    finding = only(events, 200401)
    assert finding["finding_info"]["title"] == "state_changing_get" and finding["is_alert"]
    assert finding["evidences"][0]["http_request"]["url"] == url
    assert finding["metadata"]["correlation_uid"] == request["metadata"]["uid"] == stored["chain"]

    opened, closed = only(events, 400101), only(events, 400102)
    assert opened["connection_info"] == closed["connection_info"] and opened["action_id"] == 1
    assert closed["traffic"]["bytes_out"] == gate.recorded(type="close")["bytes_out"]
    assert only(events, 400105)["unmapped"]["remedy"] == "allow: [b.test]"

    suspended = only(events, 300412)
    assert suspended["entity"] == {"type": "sandbox", "name": "box"} and suspended["status_id"] == 1
    assert suspended["actor"] == {"user": {"uid": "0"}}
    assert len({event["metadata"]["uid"] for event in events}) == len(events)


def test_the_rarer_records_have_their_events(gate):
    request = {"type": "request", "host": "a.test", "port": 443, "path": "/", "status": 200}
    packet = {"type": "packet", "protocol": "udp", "host": "ff02::1", "address": "ff02::1"}
    records = [
        {**request, "method": "PATCH", "bytes_out": 5, "labels": {"task": "812"}},
        {**request, "method": "PUT", "type": "close", "bytes_out": 7},
        {**request, "method": "POST", "via": "http", "bytes_out": 9},
        {**packet, **REFUSED, "findings": ["direct_egress"], "noise": True, "count": 40},
        {"host": "a.test", "reason": "connect_failed", "sandbox": "", "source": "192.0.2.9"},
        {"type": "finding", "via": "hosts_file", "findings": ["hosts_trick", "relay"], **REFUSED},
        {"type": "admin", "action": "grant", "rule": "grant:7", "by": "uid:5", "detail": "b.test"},
        {"type": "admin", "action": "reload", "by": "signal", "sandbox": "", **REFUSED},
        {"type": "admin", "action": "replace_worker", "sandbox": ""},
        {"type": "admin", "action": "checkpoint"},
    ]
    write_record(gate, records)
    patch, long, plain, rejected, noise, failed, trick, relay, grant, reload, other = export(gate)
    assert (patch["type_uid"], patch["activity_name"]) == (400299, "PATCH")
    assert "http_method" not in patch["http_request"] and patch["http_request"]["body_length"] == 5
    assert patch["metadata"]["tags"] == [{"name": "task", "value": "812"}]
    assert long["type_uid"] == 400106
    assert [one.get("traffic") for one in (patch, long, plain)] == [None, None, {"bytes_out": 9}]
    assert (rejected["count"], rejected["dst_endpoint"]) == (40, {"ip": "ff02::1"})
    assert rejected["connection_info"]["protocol_name"] == "udp"
    assert (noise["is_alert"], noise["severity"]) == (False, "Informational")
    assert (failed["type_uid"], failed["action_id"], failed["status_id"]) == (400104, 1, 2)
    assert failed["src_endpoint"] == {"ip": "192.0.2.9"}
    assert (trick["severity"], relay["severity"]) == ("High", "Medium")
    assert (grant["entity"]["name"], grant["comment"]) == ("grant:7", "b.test")
    assert (reload["status"], reload["actor"]) == ("Failure", {"app_name": "signal"})
    assert (other["type_uid"], other["activity_name"]) == (300499, "replace_worker")


FILTERED = [
    {"host": "a.test", "port": 443, "time": "2026-03-01T00:00:00.000Z"},
    {"host": "x.a.test", "type": "dns", "time": "2026-03-01T23:59:59.999Z"},
    {"host": "x.a.test", "port": 22, "time": "2026-03-02T00:00:00.000Z", "sandbox": "two"},
    {"host": "b.test", "address": "10.0.0.5", "findings": ["internal_probe"], **REFUSED},
    {"host": "b.test", "findings": ["relay"], "sandbox": "three", "time": "2999-01-01T00:00:00Z"},
]


def test_log_and_its_export_take_the_same_filters(gate):
    write_record(gate, FILTERED)
    for flags, wanted in {
        "--sandbox two --sandbox three": [3, 5],
        "--host A.test.": [1],
        "--host *.a.test": [2, 3],
        "--host *.a.test:443": [2],
        "--host 10.0.0.0/8 --host a.test": [1, 4],
        "--finding relay": [5],
        "--findings --denied": [4],
        "--since 2026-03-02": [3, 5],
        "--until 2026-03-01": [1, 2, 4],
        "--since 2026-03-01T10:00 --until 2026-03-01T23:59:59.999Z": [4],
        "--until 2026-03-01T11:00:00+01:00": [1],
        "--since 2h": [5],
        "--until 2h --host b.test --sandbox box": [4],
    }.items():
        lines = output(gate.exitgate("log", "--json", *flags.split(), gate.record)).splitlines()
        assert [json.loads(line)["seq"] for line in lines] == wanted, flags
        assert {one["metadata"]["sequence"] for one in export(gate, *flags.split())} == {*wanted}


@pytest.mark.parametrize(
    "words, complaint",
    [
        ("--since yesterday -", "--since: `yesterday` is no time"),
        ("--since 1h --until 2h -", "--until must be after --since"),
        ("--finding realy -", "did you mean `relay`"),
        ("--finding everything -", "they are state_changing_get, "),
        ("--host https://a.test/ -", "--host: `https://a.test/`: a rule names a host"),
        ("export -", "name the format"),
        ("export --ocsf missing", "cannot read missing"),
        ("export --ocsf -", "- is not a record"),
    ],
)
def test_bad_usage_and_bad_input_exit_with_2(gate, words, complaint):
    done = gate.exitgate("log", *words.split(), input='prose\n{"type":"dns","port":"x"}\n')
    assert (done.returncode, done.stdout) == (2, "") and complaint in done.stderr


def test_an_unknown_field_is_kept_and_a_torn_line_is_skipped(gate):
    write_record(gate, [{"host": "a.test", "novel": [1]}])
    done = gate.exitgate("log", "export", "--ocsf", "-", input=gate.record.read_text() + '{"v":')
    assert json.loads(output(done))["unmapped"]["novel"] == [1]
    assert "`novel`" in done.stderr and "unfinished" in done.stderr


def test_text_from_traffic_stays_text_in_the_terminal(gate):
    fields = dict.fromkeys("host method path detail sandbox".split(), HOSTILE)
    write_record(gate, [{**fields, "type": "request", "findings": [HOSTILE], "\x1b[2J": 1}])
    for words in (["log"], ["log", "export", "--ocsf"]):
        done = gate.exitgate(*words, gate.record)
        assert "</script>" in output(done)
        assert (done.stdout + done.stderr).replace("\n", "").isprintable()
    assert export(gate)[0]["http_request"]["url"]["path"] == HOSTILE
