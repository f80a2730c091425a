"""`pytest --warpcheck`: runs pytest under warpcheck, and fails each test in which an error is found."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Generator
from typing import Any

import pytest

from warpcheck.executable import executable, is_running

# No line matches this. pytest's exit status says whether it failed, and its output names tests of any name.
NO_LINE = r"[^\s\S]"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("warpcheck", "checking CUDA kernels on the CPU")
    group.addoption("--warpcheck", action="store_true", help="run kernels under warpcheck; a finding fails its test")
    group.addoption("--warpcheck-baseline", metavar="FILE", help="accept the findings in FILE")
    group.addoption("--warpcheck-write-baseline", metavar="FILE", help="accept all findings, and record them in FILE")
    group.addoption(
        "--warpcheck-options",
        metavar="OPTIONS",
        action="append",
        default=[],
        help="options of `warpcheck check`, such as --warpcheck-options='--gpu sm_90 --html report.html'",
    )


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, Any, None]:
    """Starts this very command again under warpcheck, before any of the user's code has looked for a GPU."""
    options = early_config.known_args_namespace
    if options.warpcheck and not is_running() and not (options.help or options.version):
        sys.stdout.flush()
        os.execv(executable(), ["warpcheck", *_arguments(options), "--", sys.executable, *sys.orig_argv[1:]])
    yield


def _arguments(options: Any) -> list[str]:
    if options.collectonly:
        return ["run"]
    words = [word for given in options.warpcheck_options for word in shlex.split(given)]
    if options.warpcheck_baseline:
        words.append(f"--baseline={options.warpcheck_baseline}")
    if options.warpcheck_write_baseline:
        words.append(f"--write-baseline={options.warpcheck_write_baseline}")
    if not any(word.startswith("--fail-regex") for word in words):
        words.append(f"--fail-regex={NO_LINE}")
    return ["check", *words]


def pytest_configure(config: pytest.Config) -> None:
    if config.option.warpcheck and is_running():
        config.pluginmanager.register(Reviewer(), "warpcheck-reviewer")


class Reviewer:
    """Asks warpcheck what it has found, after each step of each test."""

    def __init__(self) -> None:
        from warpcheck import device

        device.begin_tests()
        self.review = device.review

    def pytest_collection_finish(self) -> None:
        """What a module launches as it is imported belongs to no test. warpcheck's own report has it."""
        self.review()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        found = self.review()
        if not found:
            return
        if not report.failed:
            report.longrepr = found
        elif hasattr(report.longrepr, "addsection"):
            report.longrepr.addsection("warpcheck", found)
        else:
            report.longrepr = f"{report.longrepr}\n\n{found}"
        report.outcome = "failed"
        # To expect a failure is not to accept a finding, which would fail the run all the same.
        vars(report).pop("wasxfail", None)
