"""What holds for every policy, tried on seeded random ones."""

import itertools
import json
import random

import pytest

from gateways import Refused
from lab import network
from wire import Client

HOSTS = ["a.test", "x.a.test", "y.x.a.test", "b.test", "inward.test", network.ORIGIN_V4]
PATTERNS = [
    *HOSTS[:-1],
    "*",
    "*.test",
    "*.a.test",
    "*.x.a.test",
    "y.*.a.test",
    f"{network.ORIGIN_V4}/32",
]
PORTS = ["", "", "", ":443", ":8443", ":*", ":80-443"]
ROUTES = ["GET /**", "POST /in/*", "* /in/**", "DELETE /**", "GET /out"]
TARGETS = list(itertools.product(HOSTS, [("https", 443), ("https", 8443), ("http", 80)]))
REQUESTS = [("GET", "/out"), ("POST", "/in/1"), ("DELETE", "/in/1/2")]
QUERIES = [(host, *way, *request) for host, way in TARGETS for request in REQUESTS]


def make_rule(chance, allows, pattern=None):
    pattern = pattern or chance.choice(PATTERNS)
    rule = {"host": pattern + chance.choice(PORTS)}
    extras = [{}, {}, {"requests": chance.sample(ROUTES, 2)}]
    if allows:
        extras += [{"access": "read"}, {"inspect": True}, {"protocol": "tcp"}]
    if allows and not pattern[0].isdigit():
        extras += [{"private": ["10.20.0.0/16"]}]
    return {**rule, **chance.choice(extras)}


def make_policy(chance):
    """Limits beside an equal rule without any would not load, so only limited rules repeat."""
    allow = [make_rule(chance, True, one) for one in chance.sample(PATTERNS, chance.randint(3, 8))]
    allow += [{**rule, "requests": [chance.choice(ROUTES)]} for rule in allow if "requests" in rule]
    return {
        "allow": allow,
        "deny": [make_rule(chance, False) for _ in range(chance.randint(0, 2))],
    }


def ask(gate, policy, *flags):
    """The verdict on each query, and whether it is inspected."""
    gate.write("asked.yaml", json.dumps(policy))
    lines = "".join(
        f"{verb} {kind}://{host}:{port}{path}\n" for host, kind, port, verb, path in QUERIES
    )
    done = gate.manage("check", "-p", "asked.yaml", "--json", *flags, "-", input=lines)
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(answers) == len(QUERIES), done.stderr
    return [(answer["verdict"] == "allow", answer["inspect"]) for answer in answers]


def allowed(gate, policy, *flags):
    return {query for query, (allows, _) in zip(QUERIES, ask(gate, policy, *flags)) if allows}


def test_the_order_of_rules_never_matters(gate):
    chance, verdicts = random.Random(1), set()
    for _ in range(60):
        policy = make_policy(chance)
        answers = ask(gate, policy)
        shuffled = {key: chance.sample(policy[key], len(policy[key])) for key in ("deny", "allow")}
        assert ask(gate, shuffled) == answers, (policy, shuffled)
        verdicts.update(answers)
    assert len(verdicts) >= 3


def test_a_deny_never_allows_more(gate):
    chance, narrowed = random.Random(2), 0
    for _ in range(60):
        policy = make_policy(chance)
        before = allowed(gate, policy)
        policy["deny"].append(make_rule(chance, False))
        after = allowed(gate, policy)
        assert after <= before, policy
        narrowed += after < before
    assert narrowed > 10


def passes(running, host, kind, port, verb, path):
    try:
        peer = running.connect(host, port)
        if kind == "https":
            context = running.context()
            context.check_hostname = False
            peer = context.wrap_socket(peer, server_hostname=host)
        with Client(peer, host, port, 0) as client:
            return client.request(verb, path).status == 200
    except (Refused, OSError):
        return False


@pytest.mark.parametrize("seed", range(3))
def test_check_agrees_with_live_traffic(gate, gateway, resolver, via, seed):
    """Names are asked about with their addresses. An address alone has no certificate."""
    resolver.records["inward.test"] = [network.PRIVATE_V4]
    chance = random.Random(seed)
    for policy in (make_policy(chance) for _ in range(100)):
        outer = allowed(gate, policy, "--address", network.ORIGIN_V4)
        if 10 < len(outer) < 35:
            break
    assert 10 < len(outer) < 35
    inner = allowed(gate, policy, "--address", network.PRIVATE_V4)
    resolver.records.update({host: [network.ORIGIN_V4] for host in HOSTS[:4]})
    queries = [query for query in QUERIES if query[0] != network.ORIGIN_V4]
    running = gateway(json.dumps(policy))
    assert [query for query in queries if passes(running, *query)] == [
        query for query in queries if query in (inner if query[0] == "inward.test" else outer)
    ], policy
