"""A small tool-using agent over the model client, for a user with only an API key or a local model."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

from rejudge.agents.builtin import corpus, files, shell
from rejudge.agents.builtin.access import Access, is_granted
from rejudge.agents.builtin.loop import Conversation, Ended, Watch
from rejudge.agents.builtin.skills import Skills
from rejudge.agents.builtin.tool import Tool, ToolError
from rejudge.agents.interface import Ending, Job
from rejudge.errors import RejudgeError, suggest
from rejudge.llm import resolve_model
from rejudge.llm.endpoint import Endpoint
from rejudge.llm.routes import route_of
from rejudge.recorder import Recorder
from rejudge.schemas.work import Setup

REVISION = 2
"""Raise it when the prompt or a tool changes, so that older baseline runs are not reused."""
TOOLS = (*files.NAMES, "Bash", "Skill", *corpus.LOCAL, *corpus.WEB)
_ROLE = (
    "You are a coding agent. Do the user's task with your tools, then answer without calling one. Nobody can answer "
    "questions while you work. Paths are relative to the working directory."
)
_MEMORY_FILES = ("CLAUDE.md", "AGENTS.md")


def version(setup: Setup) -> str:
    route = route_of(model_of(setup))
    if route.provider == "claude-code":
        raise RejudgeError("The builtin agent needs an API key. With only a subscription, use the agent claude-code.")
    if route.problem:
        raise RejudgeError(f"The builtin agent cannot run: {route.problem}.")
    for name in setup.tools or ():
        if name not in TOOLS and not name.startswith("mcp__"):
            raise RejudgeError(f"The builtin agent has no tool '{name}'. {suggest(name, TOOLS)}")
        if name in corpus.LOCAL + corpus.WEB and not (setup.docs and setup.docs.is_dir()):
            raise RejudgeError(f"The tool {name} needs `docs`, the folder that it searches.")
    return f"builtin {REVISION} {route.model}"


def tool_names(setup: Setup) -> list[str]:
    """Its own tools that it is offered."""
    usual = (*files.NAMES, "Bash", "Skill", *(corpus.LOCAL if setup.docs else ()))
    return [name for name in (usual if setup.tools is None else setup.tools) if is_granted(name, setup)]


def run(job: Job) -> Ending:
    model = model_of(job.setup)
    endpoint = Endpoint(route_of(model), patience=1)  # Its libraries load before the run's clock starts.
    recorder = Recorder(job.trace, case=job.case_id, arm=job.arm, trial=job.trial, model=model, cwd=job.workspace)
    record: dict[str, Any] = {"tokenBudget": {"maxInputTokens": job.setup.max_input_tokens}}
    with recorder, ExitStack() as servers:
        recorder.message("user", job.message)
        try:
            ended = _converse(job, endpoint, recorder, servers, record)
        except (RejudgeError, ToolError) as error:
            ended = Ended(failure="not_started", text=str(error))
        recorder.end(
            failure_code=ended.failure, stop_reason=ended.limit, final_text=ended.text if ended.failure else None
        )
    return Ending(1, ended.failure, ended.text, record=record) if ended.failure else Ending(record=record)


def model_of(setup: Setup) -> str:
    return resolve_model(setup.model or os.environ.get("EVAL_MODEL") or "sonnet")


def _converse(job: Job, endpoint: Endpoint, recorder: Recorder, servers: ExitStack, record: dict[str, Any]) -> Ended:
    if job.history:
        raise RejudgeError("the builtin agent cannot resume a session. Use the agent claude-code for this case")
    setup, watch = job.setup, Watch(job.setup.timeout, lambda: job.stop.reason)
    skills = Skills(setup, job.workspace)
    access = Access(job.workspace, (*job.readable, *skills.readable), setup)
    own = [*files.tools(access), shell.tool(job, watch), *skills.tools(), *corpus.tools(setup.docs)]
    offered = [tool for tool in own if tool.name in tool_names(setup)]
    listing = skills.listing if any(tool.name == "Skill" for tool in offered) else None
    folders = f"You may also read {', '.join(map(str, job.readable))}." if job.readable else None
    system = "\n\n".join(filter(None, (_ROLE, folders, listing, _memory(access), setup.system_prompt)))
    prompt = job.prompt
    if job.skill:
        prompt = skills.text(job.skill, job.prompt)
        recorder.tool("Skill", {"skill": job.skill, "args": job.prompt}, prompt)
    offered += _of_servers(job, watch, servers)
    record["toolSchemaMetrics"] = _schema_sizes(offered)
    return Conversation(endpoint, system, offered, setup, watch, recorder).hear(prompt or "Begin.")


def _schema_sizes(tools: list[Tool]) -> dict[str, Any]:
    """In estimated tokens, which a trace does not show. The dual gate's hot figures need them, by AgentDocs' names."""
    sizes = {tool.name: -(-len(json.dumps(tool[:3], separators=(",", ":"))) // 4) for tool in tools}
    return {
        "toolSchemaByTool": sizes,
        "totalToolSchemaTokenEstimate": sum(sizes.values()),
        "docsToolSchemaTokenEstimate": sum(size for name, size in sizes.items() if name.startswith("mcp__")),
        "rawDocsToolSchemaTokenEstimate": sum(sizes.get(name, 0) for name in corpus.LOCAL + corpus.WEB),
    }


def _memory(access: Access) -> str | None:
    for name in _MEMORY_FILES:
        if (file := access.workspace / name).is_file() and access.may_read(file):
            return f"## The project's {name}\n\n{file.read_text('utf-8-sig', 'replace')}"
    return None


def _of_servers(job: Job, watch: Watch, servers: ExitStack) -> Iterator[Tool]:
    if not job.servers:
        return
    from rejudge.agents.mcp_client import Connection, connected

    def call(connection: Connection, tool: str, arguments: dict[str, Any]) -> str:
        text, is_error = watch.result(connection.call(tool, arguments))
        if is_error:
            raise ToolError(text)
        return text

    for name, config in job.servers.items():
        connection = servers.enter_context(connected(name, config, job.workspace))
        for one in connection.tools:
            full_name = re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{name}__{one.name}")
            if is_granted(full_name, job.setup):
                schema = {"properties": {}, **one.input_schema}
                yield Tool(full_name, one.description or one.name, schema, partial(call, connection, one.name))
