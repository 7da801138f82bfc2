"""Real neighbours, with the fixtures of the end-to-end tests. A program that is missing fails."""

from tests.e2e.conftest import *  # noqa: F401,F403
