"""An eval.yaml's `inputs.tools`, or the tool_handlers.yaml beside it, which says the same exactly."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from rejudge.errors import RejudgeError
from rejudge.schemas.work import Interception
from rejudge.suites.execution_keys import Handler, Handlers, Intercepted
from rejudge.suites.problems import Problems
from rejudge.yaml_file import Place, YamlFile

_TOOL = re.compile(r"\bmcp__[\w*-]+|\b(?:AskUserQuestion|WebFetch|WebSearch|Bash)\b")


def interceptions(
    listed: Sequence[Intercepted], handlers: Path, found: Callable[[Place, str], Path]
) -> tuple[tuple[Interception, ...], dict[str, str]]:
    """With the fixed answers to the agent's questions."""
    if handlers.is_file():
        source = YamlFile(handlers.read_bytes(), str(handlers))
        problems = Problems(source)
        exact = problems.validated([], source.value or {}, Handlers)
        problems.raise_errors()
        assert exact is not None
        return tuple(_exact(one, handlers) for one in exact.handlers), exact.case_overrides
    guessed = []
    for index, one in enumerate(listed):
        file = found(["inputs", "tools", index, "prompt_file"], one.prompt_file) if one.prompt_file else None
        prompt = file.read_text("utf-8-sig", "replace") if file and file.is_file() else one.prompt
        names = _TOOL.findall(one.match) or ["AskUserQuestion"] * ("question" in one.match.lower())
        guessed.append(Interception(tuple(names), prompt))
    return tuple(guessed), {}


def _exact(handler: Handler, file: Path) -> Interception:
    for pattern in handler.input_filters:
        try:
            re.compile(pattern)
        except re.error as error:
            raise RejudgeError(f"{file}: the input filter '{pattern}' is no regular expression: {error}.") from None
    wanted = ((name, check.must_contain) for name, check in handler.env_checks.items())
    checks = {name: (texts,) if isinstance(texts, str) else tuple(texts) for name, texts in wanted}
    return Interception(tuple(handler.patterns), handler.prompt, tuple(handler.input_filters), checks)
