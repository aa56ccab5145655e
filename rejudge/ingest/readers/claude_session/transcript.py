"""One session of a transcript: its messages, and what came into them unasked."""

import re
from datetime import datetime
from typing import Any

from rejudge.ingest.checkouts import project_name
from rejudge.ingest.readers.claude_session.shapes import BOOKKEEPING, Attachment, Entry
from rejudge.ingest.readers.claude_stream import StreamReader
from rejudge.ingest.readers.claude_stream.shapes import Message
from rejudge.ingest.session import Session, total_tokens

_COMMAND = re.compile(r"(?:<command-message>[^<]*</command-message>\s*)?<command-name>/?([^<\s]+)</command-name>")
_LOCAL_OUTPUT = ("<local-command-stdout>", "<local-command-stderr>")
_NOT_TYPED = (*_LOCAL_OUTPUT, "<local-command-caveat>", "<task-notification>", "<system-reminder>", "<bash-stdout>")
_MEMORY = re.compile(r"^Contents of (.{1,1024}?) \((?:project|user's)[^\n]*instructions", re.MULTILINE)
_BUILT_IN_COMMANDS = {
    *("add-dir", "agents", "clear", "compact", "config", "context", "cost", "doctor", "effort", "exit", "export"),
    *("help", "hooks", "ide", "init", "login", "logout", "mcp", "memory", "model", "permissions", "plugin", "quit"),
    *("rename", "resume", "rewind", "skills", "status", "theme", "usage"),
}
"""Others are told by the local output that follows them."""


class Transcript(StreamReader):
    def __init__(self) -> None:
        super().__init__()
        self._agents: dict[str | None, str] = {}
        """By a subagent's id, or the id of one of its records: the call that started it."""
        self._delegations: dict[str, list[str]] = {}
        self._totals: Entry | None = None
        self._command_at = 0

    def take(self, entry: Entry) -> None:
        session = self.session
        if entry.data and isinstance(echo := entry.data.message, Entry):
            # Some versions repeat a subagent's records here. They are all that is left if its file is gone.
            echo.is_sidechain, echo.agent, echo.caller = True, entry.data.agent_id, entry.caller
            entry = echo
        if entry.type == "progress" or self._is_repeat(entry):
            return
        at = session.time(entry.timestamp)
        agent = self._agent_of(entry) if entry.is_sidechain else None
        self._note_place(entry)
        if entry.type == "assistant" and isinstance(entry.message, Message):
            self._reply(entry, entry.message, agent, at)
        elif entry.type == "user" and isinstance(entry.message, Message):
            self._prompt(entry, entry.message, agent, at)
        elif entry.attachment:
            self._attachment(entry.attachment, agent, at)
        else:
            session.add_notice(entry.subtype or entry.type or "record", entry.type in BOOKKEEPING, agent, at)
            self._totals = entry if entry.type == "cost-state" else self._totals

    def finish(self, whole: bool) -> Session:
        """Newer versions write running totals, which also hold calls that left no record, and any copied history."""
        session = self.session.close()
        if self._totals and whole:
            stated = total_tokens([usage.tokens for usage in (self._totals.model_usage or {}).values()])
            if all((total or 0) >= (seen or 0) for total, seen in zip(stated, session.tokens, strict=True)):
                session.tokens, session.cost_usd = stated, self._totals.cost
        return session

    def _agent_of(self, entry: Entry) -> str:
        """The oldest versions give a subagent no id, and no version names its call: the prompt ties them."""
        agent = self._agents.get(entry.agent or entry.parent)
        if agent is None:
            blocks = entry.message.blocks if isinstance(entry.message, Message) else []
            waiting = self._delegations.get(blocks[0].text or "") if blocks else None
            agent = entry.caller or (waiting.pop(0) if waiting else entry.agent or entry.uuid or "subagent")
        if key := entry.agent or entry.uuid:
            self._agents[key] = agent
        return agent

    def _note_place(self, entry: Entry) -> None:
        session = self.session
        session.cwd = session.cwd or entry.cwd
        if session.branch is None and entry.branch not in ("", "HEAD"):
            session.branch = entry.branch
        if entry.worktree:
            session.worktrees += filter(None, (entry.worktree.original_cwd, entry.worktree.worktree_path))
            session.project = project_name(entry.worktree.original_cwd, None)
        elif entry.branch != session.branch and entry.cwd and entry.cwd not in session.worktrees:
            # A worktree is often named after its branch, and that name may hold a slash.
            named = "worktree" in entry.cwd and entry.cwd.replace("\\", "/").endswith(f"/{entry.branch}")
            session.worktrees += [entry.cwd] * named

    def _reply(self, entry: Entry, message: Message, agent: str | None, at: datetime | None) -> None:
        session, known = self.session, len(self.session.calls)
        self._assistant(message, agent, at)
        for call in session.calls[known:]:
            call.cwd = entry.cwd
            if call.tool in ("Task", "Agent") and call.call_id and isinstance(call.input, dict):
                self._delegations.setdefault(str(call.input.get("prompt")), []).append(call.call_id)
        if agent is None and (entry.is_api_error or message.model != "<synthetic>"):
            session.failure_code = "api_error" if entry.is_api_error else None

    def _prompt(self, entry: Entry, message: Message, agent: str | None, at: datetime | None) -> None:
        session = self.session
        text = next((block.text for block in message.blocks if block.text), "")
        injected = entry.is_meta or entry.is_summary or text.startswith(_NOT_TYPED)
        follows_command = self._command_at == session.last_seq > 0
        self._user(message, agent, at, "system" if injected else "user")
        if follows_command and text.startswith(_LOCAL_OUTPUT):
            session.skill_uses.pop()
        elif (command := _COMMAND.match(text)) and command[1] not in _BUILT_IN_COMMANDS:
            session.add_skill_use(command[1], "command", agent)
            self._command_at = session.last_seq
        elif text.startswith("<system-reminder>"):
            for path in _MEMORY.findall(text):
                session.add_preload(path, agent)

    def _attachment(self, attachment: Attachment, agent: str | None, at: datetime | None) -> None:
        session, kind = self.session, attachment.type
        session.add_notice(kind, True, agent, at)
        if kind in ("nested_memory", "file", "instructions"):
            for path in (attachment.path, attachment.filename, *_fields(attachment.files, "path")):
                if isinstance(path, str):
                    session.add_preload(path, agent)
        elif kind == "invoked_skills":
            for name in _fields(attachment.skills, "name"):
                session.add_skill_use(name, "attachment", agent)
        elif kind == "skill_listing" and isinstance(attachment.names, list):
            session.skills = sorted({*(session.skills or ()), *map(str, attachment.names)})


def _fields(items: Any, key: str) -> list[str]:
    listed = items if isinstance(items, list) else ()
    return [value for item in listed if isinstance(item, dict) and isinstance(value := item.get(key), str)]
