"""What scrubbing adds to an inspected download: exitgate with a secret, beside itself without."""

import base64
import dataclasses
import json
import random
import subprocess
import time
from pathlib import Path

from bench.peers import Exitgate, Peer
from bench.process import Process
from bench.stage import ORIGIN_HOST, Stage
from bench.workloads import GIB, Workload

FILE_SIZE = 64 << 20
TOKEN = "ghp_R3a1T0kenVa1ue9f8e7d6c5b4a3Zyxwvutsr"
NGINX = """
daemon off; master_process off; user root; pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {
        listen 443 ssl;
        ssl_certificate origin.pem; ssl_certificate_key origin.pem; ssl_protocols TLSv1.3;
        root .;
        if ($http_x_api_key != "%s") { return 403; }
    }
}
"""


def make_contents() -> dict[str, bytes]:
    """Noise, as in an archive; this project's source as JSON; and base64 in one line."""
    noise = random.Random(1).randbytes(FILE_SIZE)
    sources = [path.read_text() for path in sorted(Path("src").rglob("*.[ch]"))]
    text = json.dumps(sources).encode()
    return {
        "binary": noise,
        "json": text * (FILE_SIZE // len(text) + 1),
        "base64": base64.b64encode(noise),
    }


def start_origin(stage: Stage) -> Process:
    (stage.folder / "origin.pem").write_bytes(stage.authority.issue(ORIGIN_HOST))
    (stage.folder / "nginx.conf").write_text(NGINX % TOKEN)
    for name, content in make_contents().items():
        (stage.folder / name).write_bytes(content[:FILE_SIZE])
    command: list[str | Path] = ["nginx", "-e", "stderr", "-p", stage.folder, "-c", "nginx.conf"]
    with stage.network.internet():
        origin = Process("nginx", command, stage.folder, stage.load_core)
    origin.await_listener(443)
    return origin


class Inspecting(Exitgate):
    name = "inspecting"
    port = 3131

    def policy(self) -> dict[str, object]:
        return {"allow": [ORIGIN_HOST], "inspect": "all"}


class Scrubbing(Exitgate):
    name = "scrubbing"
    port = 3130

    def policy(self) -> dict[str, object]:
        (self.folder / "token").write_text(TOKEN)
        secret = {"from": {"file": "token"}, "hosts": [ORIGIN_HOST]}
        return {"allow": [ORIGIN_HOST], "secrets": {"KEY": secret}}


@dataclasses.dataclass(frozen=True)
class Download(Workload):
    """curl fetches one file again and again. The origin serves it only for the real token."""

    def _place_orders(self, peer: Peer, seconds: float) -> int:
        masks = list(peer.folder.glob("state/private/sandboxes/*/KEY.mask"))
        command = [
            *("curl", "--silent", "--http1.1", "--proxy", f"127.0.0.1:{peer.port}"),
            *("--cacert", str(peer.folder / "state/ca.pem"), "--output", "/dev/null"),
            *("--header", f"X-Api-Key: {masks[0].read_text() if masks else TOKEN}"),
            *("--write-out", "%{http_code} %{size_download}", f"https://{ORIGIN_HOST}/{self.name}"),
        ]
        orders, deadline = 0, time.monotonic() + seconds
        while time.monotonic() < deadline:
            outcome = subprocess.run(command, capture_output=True, text=True).stdout
            if outcome != f"200 {FILE_SIZE}":
                raise peer.process.failure(f"{self.name} failed: {outcome}")
            orders += 1
        return orders


PEERS: list[type[Peer]] = [Scrubbing, Inspecting]
WORKLOADS: list[Workload] = [
    Download(name, f"Download of {name}", "s/GiB", GIB / FILE_SIZE, fresh_tunnels=True)
    for name in ("binary", "json", "base64")
]
