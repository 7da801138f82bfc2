"""The Containerfile, built and run with podman as the manual says."""

import json
import os
import re
import tempfile
from pathlib import Path

import pytest

from harness import TOKEN, eventually, output
from lab import network
from tests.system.containers import build_image, install

PROJECT = Path(__file__).parents[2]


@pytest.fixture
def podman(base):
    with tempfile.TemporaryDirectory(dir=base) as folder, install(Path(folder)) as program:
        build_image(program, Path(folder))
        yield program


def test_the_image_is_small_is_not_root_and_swaps_a_secret(gate, podman, origin):
    [image] = json.loads(output(gate.execute(podman, "image", "inspect", "exitgate:0.1.0")))
    assert image["Size"] < 40 << 20

    secrets = {"KEY": {"from": {"env": "KEY"}, "hosts": ["a.test"], "inject": "bearer"}}
    # With the image's own gateway file, only a pin opens the lab's addresses.
    pins = {name: network.ORIGIN_V4 for name in ("a.test", "b.test")}
    gate.write("policy.yaml", json.dumps({"allow": ["a.test"], "hosts": pins, "secrets": secrets}))
    lab = f"--network=host --env KEY={TOKEN} --env SSL_CERT_FILE=/roots"
    lab += f" --volume {gate.world.root_file}:/roots:ro"
    script = re.search("make image\n(.*?)```", (PROJECT / "docs/install.md").read_text(), re.S)[1]
    start, copy = re.sub(r"--publish \S+", lab, script).rsplit("podman cp", 1)
    gate.environment["PATH"] = f"{podman.parent}:{os.environ['PATH']}"
    output(gate.execute("sh", "-ec", start))
    try:
        eventually(lambda: "ready" in gate.execute(podman, "logs", "gateway").stderr)
        output(gate.execute("sh", "-ec", f"podman cp {copy}"))
        curl = "curl -s --cacert bundle.pem --proxy 127.0.0.1:3128".split()
        assert output(gate.execute(*curl, "https://a.test/")) == "hello from a.test\n"
        assert gate.execute(*curl, "https://b.test/").returncode != 0
        assert [one.headers["authorization"] for one in origin.requests] == [f"Bearer {TOKEN}"]

        pid = output(gate.execute(podman, "inspect", "-f", "{{.State.Pid}}", "gateway")).strip()
        assert "Uid:\t900\t900\t900" in Path(f"/proc/{pid}/status").read_text()
        assert '"host":"b.test"' in output(gate.execute(podman, "logs", "gateway"))
    finally:
        output(gate.execute(podman, "rm", "--force", "--time=0", "gateway"))
