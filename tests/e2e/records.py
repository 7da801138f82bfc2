"""Records that a test writes itself, to give them any time, text or size."""

import json

USUAL = {
    "v": 1,
    "time": "2026-03-01T10:00:00.000Z",
    "sandbox": "box",
    "labels": {},
    "type": "connection",
    "verdict": "allow",
    "reason": "allowed",
    "rule": "default",
    "via": "connect",
    "secrets": [],
    "findings": [],
}
REFUSED = {"verdict": "deny", "reason": "unlisted"}
HOSTILE = (
    "</script><script>document.title='owned'</script><!--"
    "<img src=x onerror=\"document.title='owned'\">&lt;\u202egnp.exe\u2066\x1b[2J\x9b\x00\\"
)


def write_record(gate, records):
    lines = (json.dumps({**USUAL, "seq": seq, **one}) + "\n" for seq, one in enumerate(records, 1))
    gate.record.write_text("".join(lines))
    return gate.record
