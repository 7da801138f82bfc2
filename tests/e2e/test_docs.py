"""What the manual says of the tests."""

import re
from pathlib import Path

HERE = Path(__file__).parent


def test_each_promise_names_tests_that_exist():
    text = (HERE / "../../docs/threat-model.md").read_text()
    sources = "".join(path.read_text() for path in HERE.glob("test_*.py"))
    rows = dict(re.findall(r"^\| (\d+) \| (`test_.*)", text, re.MULTILINE))
    assert list(rows) == re.findall(r"^(\d+)\. \*\*", text, re.MULTILINE) != []
    assert [
        name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in sources
    ] == []
