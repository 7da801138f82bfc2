"""How long the review commands take on a large record and on large policies."""

import json
import os
import random
import statistics
import subprocess
import time
from pathlib import Path

from bench.process import BenchError

RECORDS = 1_000_000
RULES = 10_000
RUNS = 3


def make_rule(number: int) -> object:
    """Names, wildcards, ports, ranges and request rules, as a large allowlist has them."""
    host = f"service{number}.team{number % 500}.test"
    kinds = [
        host,
        f"*.{host}",
        f"{host}:5432",
        f"11.{number // 256}.{number % 256}.0/24",
        {"host": host, "access": "read"},
        {"host": host, "requests": ["GET /v1/**", f"POST /v1/jobs/*/step{number}"]},
    ]
    return kinds[number % 10] if number % 10 < len(kinds) else host


def write_record(path: Path) -> None:
    """Lines as the gateway writes them, of which no two are the same."""
    chance = random.Random(1)
    with path.open("w") as file:
        for seq in range(RECORDS):
            number = chance.randrange(RULES // 10) * 10 + chance.choice([0, 4, 5])
            file.write(
                f'{{"v":1,"seq":{seq},"time":"2026-12-25T04:00:00.123Z","sandbox":"ci-7",'
                '"labels":{"task":"812"},"policy":"6f261a1abe682110","type":"request",'
                '"verdict":"allow","reason":"allowed","rule":"old.yaml:9","via":"transparent",'
                f'"host":"service{number}.team{number % 500}.test","port":443,'
                f'"address":"11.200.0.7","method":"GET","path":"/v1/jobs/{seq}/log",'
                f'"query":"page=2","status":200,"secrets":[],"findings":[],"conn":{seq // 9},'
                '"client":"192.0.2.7:40112","bytes_out":0,"bytes_in":5120,'
                f'"chain":"{chance.getrandbits(128):032x}"}}\n'
            )


def run(program: Path, folder: Path, *words: str) -> tuple[str, dict[str, object]]:
    """The median wall time and the peak memory in words, and what the command reported."""
    seconds, printed, memory = [], folder / "review.json", folder / "review.memory"
    for _ in range(RUNS):
        start = time.perf_counter()
        with printed.open("w") as output:
            timed = ["/usr/bin/time", "--quiet", "--format=%M", "--output", os.fspath(memory)]
            command = [*timed, os.fspath(program), "policy", *words, "--json"]
            if subprocess.run(command, cwd=folder, stdout=output).returncode != 1:
                raise BenchError(f"policy {words[0]} found no difference")
        seconds.append(time.perf_counter() - start)
    figures = f"{statistics.median(seconds):.2f} s, {int(memory.read_text()) / 1024:.0f} MiB"
    return figures, json.loads(printed.read_text())


def measure(build: Path, folder: Path) -> list[str]:
    for name, first in (("old", 0), ("new", RULES // 100), ("other", RULES)):
        rules = [make_rule(number) for number in range(first, first + RULES)]
        (folder / f"{name}.yaml").write_text(json.dumps({"allow": rules}, indent=1))
    write_record(folder / "large.jsonl")
    program = build / "exitgate"
    replay, result = run(program, folder, "replay", "new.yaml", "large.jsonl")
    counts = result["counts"]
    if not isinstance(counts, dict) or counts["same"] + counts["refused"] != RECORDS:
        raise BenchError("policy replay did not judge every record")
    return [
        f"Replaying {RECORDS:,} requests against {RULES:,} rules: {replay}",
        f"Comparing {RULES:,} rules, 1% changed: "
        + run(program, folder, "diff", "old.yaml", "new.yaml")[0],
        f"Comparing {RULES:,} rules, all changed: "
        + run(program, folder, "diff", "old.yaml", "other.yaml")[0],
    ]
