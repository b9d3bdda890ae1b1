"""JUnit XML, which cannot hold escape codes or most control characters."""

from collections import Counter
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from hangcheck.console import plain, plain_lines
from hangcheck.model.report import Report
from hangcheck.render import text, view


class Case(NamedTuple):
    classname: str
    name: str
    seconds: float
    result: Literal["passed", "failure", "error", "skipped"] = "passed"
    message: str = ""
    details: str = ""
    kind: str = ""


def suite(name: str, cases: list[Case]) -> bytes:
    results = Counter(case.result for case in cases)
    totals = {"tests": len(cases), "failures": results["failure"], "errors": results["error"]}
    counts = {key: str(count) for key, count in totals.items()}
    counts["time"] = f"{sum(case.seconds for case in cases):.3f}"
    root = Element("testsuites", counts)
    tests = SubElement(root, "testsuite", counts, name=name, skipped=str(results["skipped"]))
    for case in cases:
        names = {"name": plain(case.name), "classname": plain(case.classname)}
        test = SubElement(tests, "testcase", names, time=f"{case.seconds:.3f}")
        if case.result != "passed":
            kind = {"type": case.kind} if case.kind else {}
            result = SubElement(test, case.result, kind, message=plain(case.message))
            result.text = plain_lines(case.details)
    return bytes(tostring(root, "utf-8", xml_declaration=True))


def case_for(report: Report) -> Case:
    case = Case("hangcheck", view.command_line(report)[:200] or "hang", report.seconds)
    if diagnosis := report.diagnosis:
        message = f"{diagnosis.title}: {diagnosis.summary}"
        case = case._replace(
            result="failure", message=message, details=text.render(report), kind=diagnosis.kind
        )
    elif report.exit_status:
        case = case._replace(result="failure", message=view.headline(report), kind="exit")
    return case


def render(report: Report) -> bytes:
    return suite("hangcheck", [case_for(report)])
