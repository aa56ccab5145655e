"""Claude through the Claude Code CLI, for a user who has a subscription and no API key."""

import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec.structs import replace

from rejudge.llm import calls, claude_code
from rejudge.llm.calls import CallError, Completion, Fault, Prompt
from rejudge.llm.messages import block, completion_of
from rejudge.llm.routes import Route
from rejudge.llm.turns import Talk, Turn
from rejudge.supervision import supervised

_ALONE = (
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--permission-mode=dontAsk",
    "--setting-sources=",
    "--strict-mcp-config",
    "--disable-slash-commands",
    "--no-session-persistence",
)
_VARIABLES = {
    # A prompt quotes a trace, in which `@path` must not attach a file of this machine.
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
    "CLAUDE_CODE_MAX_RETRIES": "0",
}


class Subscription:
    formats: tuple[str, ...] = ("plain",)

    def __init__(self, route: Route) -> None:
        self._route = route

    def complete(self, prompt: Prompt, json_format: str) -> Completion:
        return self.ask(prompt, ["--tools=", "--max-turns=1"], None, calls.REPLY_SECONDS)

    def take_turn(self, talk: Talk) -> Turn:
        raise CallError(Fault.NO_ACCESS, "Claude Code runs its own tools, so the builtin agent needs an API key")

    def ask(self, prompt: Prompt, flags: Sequence[str], folder: Path | None, seconds: float) -> Completion:
        said = {"type": "user", "message": {"role": "user", "content": [block(part) for part in prompt.content]}}
        with TemporaryDirectory(prefix="rejudge-", ignore_cleanup_errors=True) as scratch:
            home = Path(scratch)
            (system := home / "system.txt").write_text(prompt.system, "utf-8")
            env = claude_code.environment(home) | _VARIABLES | {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(prompt.max_tokens)}
            argv = [
                claude_code.program() or "",
                *_ALONE,
                f"--model={self._route.model}",
                f"--system-prompt-file={system}",
            ]
            given, cwd = json.dumps(said) + "\n", folder or Path(env["TMPDIR"])
            out, err = home / "stdout", home / "stderr"
            try:
                with supervised(argv[0], [*argv, *flags], cwd, env, given, out, err) as wait:
                    if wait(seconds) is None:
                        raise CallError(Fault.TIMED_OUT, f"no reply in {seconds:g} s")
            except OSError as error:
                raise CallError(Fault.NO_ACCESS, f"Claude Code does not start: {error}") from None
            printed, complaint = out.read_bytes(), err.read_bytes()
        with calls.reading_body((complaint or printed)[-300:].decode(errors="replace")):
            lines = [json.loads(line) for line in printed.split(b"\n") if line.startswith(b"{")]
            return _completion([line for line in lines if line["type"] == "result"][-1])


def _completion(result: dict[str, Any]) -> Completion:
    text = result.get("result") or ""
    if (status := result.get("api_error_status")) and not result.get("total_cost_usd"):
        raise calls.status_error(status, text, {}, "CLAUDE_CODE_OAUTH_TOKEN")
    if result["is_error"] and not result.get("total_cost_usd"):
        raise CallError(Fault.UNREACHABLE if "connect" in text.lower() else Fault.OTHER, f"Claude Code: {text}")
    done = completion_of({**result, "content": [block(text)]})
    stopped = f"Claude Code stopped: {text or result['subtype']}" if result["is_error"] else None
    return replace(done, problem=stopped or done.problem, cost_usd=result.get("total_cost_usd"))
