"""The proxies under measurement. Each allows only the origin, and logs every tunnel."""

import abc
import json
import re
import subprocess
from pathlib import Path

from bench.process import Process
from bench.stage import ORIGIN, ORIGIN_HOST, ORIGIN_PORT, Stage
from lab import network


class Peer(abc.ABC):
    """A running proxy, with a folder of its own. A new one is a subclass and a row in PEERS."""

    name: str
    port: int

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.folder = stage.folder / self.name
        self.folder.mkdir()
        self.log = self.folder / "access.log"
        self.process = Process(self.name, self.configure(), self.folder, stage.proxy_core)
        self.process.await_listener(self.port)

    @abc.abstractmethod
    def configure(self) -> list[str | Path]:
        """Writes the settings, and returns the command that serves in the foreground."""

    @abc.abstractmethod
    def version(self) -> str:
        """The name and version, for the report."""

    @abc.abstractmethod
    def logs_tunnel(self, line: str) -> bool:
        """True for one line of the log for each tunnel."""

    def notes(self) -> list[str]:
        """What else it has measured of itself."""
        return []

    def require_logged(self, tunnels: int) -> None:
        """Stops the proxy, to flush its log. One that drops lines has done less than the others."""
        self.process.stop()
        with self.log.open() as lines:
            logged = sum(map(self.logs_tunnel, lines))
        if logged != tunnels:
            raise self.process.failure(f"it carried {tunnels} tunnels and logged {logged}")


class Exitgate(Peer):
    name = "exitgate"
    port = 3128

    def policy(self) -> dict[str, object]:
        return {"allow": [ORIGIN]}

    def settings(self) -> dict[str, object]:
        return {
            "sandboxes": {"bench": {"policy": "policy.yaml", "listen": f"127.0.0.1:{self.port}"}}
        }

    def configure(self) -> list[str | Path]:
        (self.folder / "root.pem").write_bytes(self.stage.authority.pem)
        gateway = {
            "version": 1,
            "state": "state",
            "audit": {"file": str(self.log)},
            "upstream": {
                "dns": [network.RESOLVER],
                "public": network.PUBLIC_RANGES,
                "ca": "root.pem",
            },
            **self.settings(),
        }
        (self.folder / "policy.yaml").write_text(json.dumps(self.policy()))
        (self.folder / "gateway.yaml").write_text(json.dumps(gateway))
        return [self.stage.build / "exitgate", "serve", "-c", "gateway.yaml"]

    def version(self) -> str:
        command = [str(self.stage.build / "exitgate"), "--version"]
        return subprocess.check_output(command, text=True).strip()

    def logs_tunnel(self, line: str) -> bool:
        return '"type":"close"' in line and '"method"' not in line


class Squid(Peer):
    name = "squid"
    port = 3129

    def configure(self) -> list[str | Path]:
        settings = [
            f"http_port 127.0.0.1:{self.port}",
            f"acl origin_host dstdomain -n {ORIGIN_HOST}",
            f"acl origin_port port {ORIGIN_PORT}",
            "http_access allow origin_host origin_port",
            "http_access deny all",
            f"dns_nameservers {network.RESOLVER}",
            "hosts_file none",
            "cache deny all",
            # Its cheapest way to log: in batches, as exitgate does, and with no helper process.
            f"access_log stdio:{self.log}",
            "buffered_logs on",
            "cache_log /dev/stderr",
            "pid_filename none",
            "netdb_filename none",
            f"coredump_dir {self.folder}",
            "pinger_enable off",
            "max_filedescriptors 16384",
            "visible_hostname squid.test",
            "shutdown_lifetime 0 seconds",
        ]
        path = self.folder / "squid.conf"
        path.write_text("\n".join(settings) + "\n")
        # As root, Squid insists on changing to another user, and a rootless lab has only one.
        not_as_root = ["unshare", "--user", "--map-user=1", "--map-group=1"]
        return [*not_as_root, "squid", "-N", "-f", path]

    def version(self) -> str:
        banner = subprocess.check_output(["squid", "--version"], text=True)
        return " ".join([self.name, *re.findall(r"^Squid Cache: Version (\S+)", banner)])

    def logs_tunnel(self, line: str) -> bool:
        return " TCP_TUNNEL/200 " in line


# The report compares the first with each of the others.
PEERS: list[type[Peer]] = [Exitgate, Squid]
