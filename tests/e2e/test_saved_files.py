"""Policies and gateway files as editors and people save them."""

import re

import pytest

FILES = {
    "policy.yaml": """\
# Café
extends: [base.yaml]
allow:
  - api.test
  - "*.wild.test:22"
  - host: git.test
    access: read
""",
    "base.yaml": "deny:\n  - no.wild.test\n",
    "floor.yaml": "deny:\n  - never.wild.test\n",
    "gateway.yaml": "version: 1\nbaseline: floor.yaml\n",
}
QUERIES = (
    "api.test\nb.test\na.wild.test:22\nno.wild.test:22\nnever.wild.test:22\nPUT https://git.test/\n"
)


def answers(gate, save):
    for name, text in FILES.items():
        saved = save(text)
        (gate.work / name).write_bytes(saved if isinstance(saved, bytes) else saved.encode())
    done = gate.exitgate("check", "-c", "gateway.yaml", "-p", "policy.yaml", "-", input=QUERIES)
    return done.stdout.splitlines() or done.stderr


FORMS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "capitals": lambda text: re.sub(r"[a-z.]+\.test", lambda host: host[0].upper(), text),
    "capital truth": lambda text: text.replace("read\n", "read\n    inspect: TRUE\n"),
    "final dots": lambda text: text.replace(".test", ".test."),
    "spaces": lambda text: text.replace("\n", "  \n").replace("- api", "-   api"),
    "spaces in quotes": lambda text: text.replace('"*', '" *').replace('22"', '22 "'),
    "no last newline": str.rstrip,
    "end marker": lambda text: text + "...\n",
    "empty list": lambda text: text + "deny: []\n" * ("allow" in text),
    "empty key": lambda text: text
    + "deny:\n" * ("allow" in text)
    + "sandboxes:\n" * ("version" in text),
}


@pytest.mark.parametrize("form", FORMS)
def test_it_loads_like_the_clean_one(gate, form):
    clean = answers(gate, str)
    assert [line.split()[0] for line in clean] == "allow deny allow deny deny deny".split()
    assert answers(gate, FORMS[form]) == clean


@pytest.mark.parametrize(
    "old, new, place, cause",
    [
        ("  - api", "\t- api", "policy.yaml:4", "tabs"),
        ('"*.wild.test:22"', "*.wild.test", "policy.yaml:5", "quote"),
        ("# Caf", "```yaml\n# Caf", "policy.yaml:1", "Markdown"),
        ("extends: ", "extends:\u00a0", "policy.yaml:3", "no-break space"),
        ("allow:", "allow: &all", "policy.yaml:3", "anchors"),
        ("  - host", "allow:\n  - host", "policy.yaml:6", "repeated"),
        ('"*.wild.test:22"', "\u201c*.wild.test\u201d", "policy.yaml:5", "quot"),
        ("  - api", "\u00a0 - api", "policy.yaml:4", "space"),
        ("read\n", "read\n---\ndeny: [api.test]\n", "policy.yaml:8", "document"),
        ("baseline: floor", "\tbaseline: floor", "gateway.yaml:2", "tabs"),
        ("version: 1", "version: &v 1", "gateway.yaml:1", "anchors"),
    ],
)
def test_what_is_ambiguous_fails_with_its_cause_and_line(gate, old, new, place, cause):
    error = answers(gate, lambda text: text.replace(old, new))
    assert f"{place}:" in error and cause in error, error


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_another_encoding_is_named_as_the_cause(gate, encoding):
    error = answers(gate, lambda text: text.encode(encoding))
    assert ".yaml:1:" in error and "UTF-8" in error, error


def test_a_dash_without_its_space_is_no_host(gate):
    policy = 'allow: ["*.a.test"]\nsecrets: []\ndeny:\n  -%sbad.a.test'
    assert gate.check(policy % " ", "bad.a.test")["reason"] == "denied"
    done = gate.exitgate("check", "-p", gate.write("policy.yaml", policy % ""), "bad.a.test")
    assert done.returncode == 2 and ":4:3: put a space after the dash" in done.stderr
