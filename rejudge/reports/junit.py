"""A report as JUnit XML. Only the gate's tests can fail, so a CI page never disagrees with the exit status."""

import re
from collections import Counter
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rejudge.masking import inert, masked
from rejudge.metrics.report import Findings

_RESULTS = {"fail": "failure", "inconclusive": "error"}
_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


def render(findings: Findings) -> str:
    gate, root = findings.gate, Element("testsuites", name=_text(f"{findings.suite} on {findings.experiment}"))
    checks = SubElement(root, "testsuite", name="gate")
    _test(checks, findings.suite, "gate", gate.decision, "; ".join([*gate.reasons, *gate.advice]))
    for check in gate.checks:
        name = f"{check.judge}: {check.threshold}" if check.judge else check.threshold
        _test(checks, f"{findings.suite}.{check.arm}", name, check.decision, check.reason)
    _cases(SubElement(root, "testsuite", name="cases"), findings)
    for element in (root, *root):
        tags = Counter(child.tag for child in element.iter())
        totals = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        element.attrib |= {name: str(tags[tag]) for name, tag in totals.items()}
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _cases(parent: Element, findings: Findings) -> None:
    decided = {(case, check.arm): check for check in reversed(findings.gate.checks) for case in check.cases}
    problems: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for problem in findings.problems:
        problems.setdefault((problem["case_id"], problem["arm"]), []).append(problem)
    for case in findings.cases.to_pylist():
        key = case["case_id"], case["arm"]
        if case["arm"] not in findings.gated_arms:
            continue
        said = case["reason"] or f"score {case['score']:.2f} over {case['trials']} trials"
        lines = [
            f"{one['judge']} (trial {one['trial']}, {one['status']}): {one['reason']}" for one in problems.get(key, ())
        ]
        decision = decided[key].decision if key in decided else "pass" if case["trials"] else "skipped"
        _test(parent, f"{findings.suite}.{case['arm']}", case["case_id"], decision, said, lines)


def _test(parent: Element, group: str, name: str, decision: str, message: str, lines: list[str] | None = None) -> None:
    test = SubElement(parent, "testcase", classname=_text(group), name=_text(name))
    body = _text("\n".join([message, *(lines or ())]))
    if decision != "pass":
        SubElement(test, _RESULTS.get(decision, decision), message=_text(message)).text = body
    elif body:
        SubElement(test, "system-out").text = body


def _text(text: str) -> str:
    return _NOT_XML.sub("\ufffd", inert(masked(text)))
