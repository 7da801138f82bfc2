"""The wall time of a command that does nothing, in a sandbox."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Iterator

from bench.origins import HOST, TOKEN
from bench.process import BenchError, Command
from bench.results import Row, Sample
from bench.stage import Stage, Turn
from lab.network import RESOLVER

RUNS = 5


def startup(stage: Stage) -> Iterator[Row]:
    home = stage.make_folder()
    environment = {**os.environ, "HOME": str(home), "KEY": TOKEN}
    (home / "work").mkdir()

    def timed(command: Command) -> Turn:
        def once() -> float:
            start = time.perf_counter()
            done = subprocess.run(command, cwd=home / "work", env=environment, capture_output=True)
            if done.returncode:
                raise BenchError(f"{command[0]} failed: {done.stderr.decode()}")
            return 1000 * (time.perf_counter() - start)

        once()
        return lambda: Sample(statistics.median(once() for _ in range(RUNS)))

    gateway, settings = home / "gateway.yaml", home / ".srt-settings.json"
    gateway.write_text(json.dumps({"state": "state", "upstream": {"dns": [RESOLVER]}}))
    network = {"allowedDomains": [HOST], "deniedDomains": []}
    files = {"denyRead": [], "allowWrite": ["."], "denyWrite": []}
    settings.write_text(json.dumps({"network": network, "filesystem": files}))
    ours, srt = stage.build / "exitgate", stage.tools / "node_modules/.bin/srt"

    stage.use_all_cores()
    entrants = {
        "ours": timed([ours, "run", "-c", gateway, "--secret", f"KEY@{HOST}", "--", "true"])
    }
    if srt.exists():
        entrants["srt"] = timed([srt, "true"])
        package = json.loads((srt.resolve().parents[1] / "package.json").read_text())
        stage.versions.add(f"sandbox-runtime {package['version']}")
    found = stage.race(entrants)
    if srt.exists():
        yield Row("`run -- true`", "ms", found["ours"], "sandbox-runtime", found["srt"], 1 / 20)
    else:
        yield Row("`run -- true`", "ms", found["ours"])
