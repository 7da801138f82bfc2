"""A real Kubernetes, with the fixtures of the end-to-end tests. A program that is missing fails."""

import os
from pathlib import Path

import pytest

from tests.e2e.conftest import *  # noqa: F401,F403

# Only now, so that pytest rewrites the assertions of the harness.
from tests.cluster.cluster import start_cluster


@pytest.fixture(scope="session")
def cluster(base, world):
    tools = Path(os.environ["EXITGATE_TOOLS"], "kubernetes").resolve()
    with start_cluster(base / "cluster", world, tools, build=base) as started:
        yield started
