"""The pytest option with which `assert_golden` writes its expected files."""

from __future__ import annotations

from typing import Any

updating = False


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--gk-update", action="store_true", help="rewrite graphkit's golden files")


def pytest_configure(config: Any) -> None:
    global updating
    updating = config.getoption("--gk-update")
