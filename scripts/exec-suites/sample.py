"""A pytest plugin that runs a fair sample of a suite: `--every 10` takes tests 0, 10, 20 and so on."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--every", type=int, default=1, help="run one test in this many")
    parser.addoption("--starting-at", type=int, default=0, help="the first test of the sample")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    items[:] = items[config.getoption("starting_at") :: config.getoption("every")]
