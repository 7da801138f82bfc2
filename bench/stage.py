"""What every measurement shares: the lab's network, the origin, and who gets which core."""

import os
import subprocess
from pathlib import Path

from bench.process import BenchError, Process
from lab import network, pki
from lab.resolver import Resolver

ORIGIN_HOST = "origin.test"
# Not 80 or 443, where exitgate lets only HTTP and TLS through.
ORIGIN_PORT = 9000
ORIGIN = f"{ORIGIN_HOST}:{ORIGIN_PORT}"


def disable_time_wait() -> None:
    """For this thread's network namespace, whose ports a few seconds of tunnels would use up."""
    Path("/proc/sys/net/ipv4/tcp_max_tw_buckets").write_text("0")


class Stage:
    """Pins the caller, and all that it starts but the proxies, to the load's core."""

    def __init__(self, build: Path, folder: Path) -> None:
        self.network = network.Network()
        self.authority = pki.Authority()
        self.build = build
        self.folder = folder
        self.load_program = build / "bench-load"

        cores = sorted(os.sched_getaffinity(0))
        if len(cores) < 2:
            raise BenchError("it takes two cores: one for the proxy and one for the load")
        self.load_core, self.proxy_core = cores[0], cores[-1]
        os.sched_setaffinity(0, {self.load_core})

        # Squid makes shared memory under fixed names, which must not meet the machine's.
        subprocess.run(["mount", "--no-mtab", "-t", "tmpfs", "bench", "/dev/shm"], check=True)
        self.resolver = Resolver(self.network)
        self.resolver.ttl = 3600
        disable_time_wait()
        with self.network.internet():
            disable_time_wait()
            self.origin = Process(
                "origin", [self.load_program, "origin", str(ORIGIN_PORT)], folder, self.load_core
            )
        self.origin.await_listener(ORIGIN_PORT)

    def close(self) -> None:
        self.origin.stop()
