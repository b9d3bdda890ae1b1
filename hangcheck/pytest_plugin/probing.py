"""`--hangcheck-predict` and `--hangcheck-shake`: the probe, inside pytest's own process."""

from __future__ import annotations

import functools
import json
import os
import shlex
from collections.abc import Iterator
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from hangcheck import agent, console, files
from hangcheck.agent import sitecustomize
from hangcheck.agent._hangcheck_probe import seeds
from hangcheck.model import codec
from hangcheck.model.races import Risk
from hangcheck.model.secrets import secret_values
from hangcheck.observe.files import Files
from hangcheck.races import log, risks, settings, story
from hangcheck.races.aim import SeedChooser
from hangcheck.render import text
from hangcheck.render.publish import Publisher
from hangcheck.render.redact import local_redactor
from hangcheck.watching.settings import for_guards

_FROM_WORKER = "hangcheck_risks"


class ProbePlugin:
    def __init__(self, folder: str, predict: bool, runs: int) -> None:
        self._folder, self._predict, self._runs = folder, predict, runs
        self._options = options = for_guards()
        self._probe: Any = sitecustomize.load_probe(agent.FOLDER)
        self._files = Files(files.working_folder(), options.own)
        self._risks: dict[tuple[str, ...], Risk] = {}
        self._is_cut_short = False
        self._begin(None)

    def _begin(self, seed: str | None) -> None:
        """Shaking aims at the risks, so it looks for them too."""
        os.environ.update(settings.prepare(self._folder, True, seed, self._options.own))
        self._probe.start(self._folder)

    def _take_log(self) -> log.Log:
        self._probe.shake.flush()
        found = log.read(self._folder)
        if self._predict:
            self._keep(risks.find_risks(found, self._files))
            self._is_cut_short |= found.is_cut_short
        settings.clear(self._folder)
        self._begin(None)
        return found

    def _keep(self, found: list[Risk]) -> None:
        for risk in found:
            self._risks.setdefault((risk.kind, *sorted(map(str, risk.lines))), risk)

    def pytest_runtest_logstart(self) -> None:
        self._probe.holds.start_afresh()

    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        """Run it until it fails, and report only that run or the last."""
        if not self._runs or not isinstance(item, pytest.Function):
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        plans: Iterator[str] = iter([seeds.NONE])
        for run in range(1, self._runs + 1):
            self._take_log()
            self._begin(seed := next(plans))
            if run > 1 and vars(item).pop("_instance", None) is not None:
                item._obj = None  # A method gets a new `self` each time.
            item._report_sections.clear()
            following: Any = nextitem if run == self._runs else item.parent  # Wider fixtures stay.
            reports = runtestprotocol(item, log=False, nextitem=following)
            found = self._take_log()
            if not all(report.passed for report in reports):
                self._explain(item, reports, run, seed, found)
                rest = functools.partial(item.session._setupstate.teardown_exact, nextitem)
                if (call := pytest.CallInfo.from_call(rest, "teardown")).excinfo:
                    reports[-1] = pytest.TestReport.from_item_and_call(item, call)
                break
            if run == 1:
                plans = SeedChooser(found, self._files).seeds()
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def _explain(
        self, item: pytest.Item, reports: list[Any], run: int, seed: str, found: log.Log
    ) -> None:
        shaking = story.describe_pauses(seed, found, self._files)
        again = shlex.join(["hangcheck", "run", "--shake", seed, "--", "pytest", item.nodeid])
        how = f"when {shaking.words}" if shaking.pauses else "with no pause"
        words = f"Run {run} of {self._runs} failed {how}.\nAgain: {again}"
        for report in (report for report in reports if report.failed):
            words = console.inert(console.plain_lines(words))
            if hasattr(report.longrepr, "addsection"):
                report.longrepr.addsection("hangcheck --shake", words)
            else:
                report.sections.append(("hangcheck --shake", words))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._take_log()
        if (output := getattr(session.config, "workeroutput", None)) is not None:
            output[_FROM_WORKER] = codec.dumps(list(self._risks.values()))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        sent = json.loads(getattr(node, "workeroutput", {}).get(_FROM_WORKER, "[]"))
        self._keep([codec.validate(Risk, each) for each in sent])

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._predict:
            return
        found = list(self._risks.values())
        if self._options.redact:
            found = local_redactor(secret_values(os.environ)).value(found)
        terminalreporter.section("hangcheck")
        terminalreporter.line(text.render_risks(found, console.width(1)))
        if self._is_cut_short:
            terminalreporter.line(risks.CUT_SHORT)
        terminalreporter.flush()
        Publisher().annotate_risks(found)
