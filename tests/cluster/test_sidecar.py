"""A sidecar that enforces by itself."""

import pytest

from harness import TOKEN, output
from lab import network
from tests.cluster.charts import AGENT, UPSTREAM, WORKLOAD, Agent, install, make_namespace, soon
from tests.cluster.settings import SERVICES

POLICY = {
    "allow": ["a.test", {"host": "db.alone.svc.cluster.local", "private": [SERVICES]}],
    "secrets": {"KEY": {"from": {"file": "/secrets/lab/token"}, "hosts": ["a.test"]}},
}
EARLY = {
    **WORKLOAD["containers"][0],
    "name": "early",
    "command": ["sh", "-c", "curl -sSf https://a.test/early && ! curl -sSf https://b.test/early"],
}


@pytest.fixture(scope="module")
def pod(cluster, world):
    make_namespace(cluster, world, "alone")
    values = {"policy": POLICY, "secrets": ["lab"], "gateway": {"upstream": UPSTREAM}}
    spec = {**WORKLOAD, "initContainers": [EARLY]}
    return Agent(cluster, "alone", "own", mode="own", masks=["KEY"], pod=spec, **values).started()


def test_it_enforces_from_the_first_init_container_on(pod, origin):
    assert [one.host for one in origin.requests if one.path == "/early"] == ["a.test"]
    assert pod.reaches("a.test") and not pod.reaches("b.test")
    assert pod.curl(f"http://{network.ORIGIN_V4}/").returncode != 0


def test_the_workload_has_a_mask_and_not_the_secret(pod, origin):
    assert pod.reaches("a.test", '-H "x-api-key: $KEY"')
    assert origin.requests[-1].headers["x-api-key"] == TOKEN
    seen = pod.execute("env; cat /secrets/*/* /exitgate/*/* /exitgate/*/*/* 2>&1 | cat -v").stdout
    assert "KEY=" in seen and TOKEN not in seen and "PRIVATE KEY" not in seen


def test_cluster_names_work_with_five_dots(cluster, pod, resolver):
    for name in ("db", "hidden"):
        cluster.publish_origin("alone", name)
    resolver.reset()
    for name in ("db", "db.alone", "db.alone.svc.cluster.local"):
        soon(lambda: pod.curl(f"http://{name}/").stdout.startswith("hello from db"))
    assert pod.execute("getent hosts hidden").returncode != 0
    assert pod.execute("getent hosts leak.b.test").returncode != 0 and resolver.asked == []


def test_nothing_gets_out_while_the_sidecar_is_down(cluster, pod, origin):
    mask = output(pod.execute("echo $KEY"))
    with cluster.without_container("alone", "own", "exitgate"):
        origin.reset()
        assert pod.curl(f"http://{network.ORIGIN_V4}/").returncode != 0
        assert not pod.reaches("a.test") and origin.connections == []
    soon(lambda: pod.reaches("a.test", f'-H "x-api-key: {mask.strip()}"'))
    assert origin.requests[-1].headers["x-api-key"] == TOKEN


def test_a_new_policy_takes_a_new_pod_and_never_passes_unnoticed(cluster, pod):
    def upgrade(name, kind, host):
        policy, gateway = {"allow": [host]}, {"upstream": UPSTREAM}
        values = {"mode": "own", "kind": kind, "pod": WORKLOAD, "secrets": ["lab"]}
        values.update(policy=policy, gateway=gateway)
        return install(cluster, AGENT, "alone", name, values, "--wait")

    output(upgrade("bare", "Pod", "a.test"))
    assert "pod updates may not change" in upgrade("bare", "Pod", "b.test").stderr
    for host in ("a.test", "b.test"):
        output(upgrade("kept", "Deployment", host))
        curl = "kubectl exec -n alone deploy/kept -- curl -s https://a.test https://b.test"
        soon(lambda: cluster.shell(curl).stdout == f"hello from {host}\n")
