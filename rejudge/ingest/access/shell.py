"""Follows a Bash call's control flow, redirects, variables and directory, without running it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from rejudge.ingest.access.commands import Commands
from rejudge.ingest.access.evidence import MAYBE, NO, YES, Effect, judge
from rejudge.ingest.access.output import Output, cwd_after_reset
from rejudge.ingest.access.paths import MAX_PATH, UNKNOWN, Project, Row
from rejudge.ingest.access.programs import PROGRAMS, split_arguments
from rejudge.ingest.access.syntax import MAX_COMMAND, Stage, Words, parse, pipelines
from rejudge.ingest.session import Call

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_DEPTH = 12
_MAX_WORDS = 1000
_OF_INTEREST = {name.encode() for name, it in PROGRAMS.items() if it.role not in ("echo", "silent", "wrapper", "shell")}
_OF_INTEREST -= {b"git"}
_OF_INTEREST |= {b"show"}
_ONLY_NAMES = bytes(byte if chr(byte).isalnum() else 32 for byte in range(256))
_TRIMMING = re.compile(r"\| (?:head|tail) -(?:n )?\d+ ?(?:$|[&;\n])")
_LITERAL_HEREDOC = re.compile(r"<<-? ?(['\"])(\w+)\1(.*+)(?:\n(?!\2$).*+)*+", re.MULTILINE)
_BRANCHING = frozenset(("if_statement", "while_statement", "case_statement", "c_style_for_statement"))


def shell_accesses(call: Call, project: Project, cwd: str | None) -> tuple[list[Row], str | None]:
    """The call's rows, and the directory that the next call starts in."""
    command = call.input.get("command")
    rows: list[Row] = []
    if isinstance(command, str) and _may_touch_files(command[:MAX_COMMAND]):
        output = Output(call)
        shell = _Shell(project, output, cwd)
        printed = shell.script(command, top=True)
        rows = judge(shell.effects, printed, output, project)
        # Claude Code notes the new directory only after a foreground command that succeeds.
        if output.ran and not output.failed and not call.input.get("run_in_background"):
            cwd = shell.cwd
    if call.output and (reset := cwd_after_reset(call.output)):
        cwd = project.resolve(reset, cwd)
    return rows, cwd


def _may_touch_files(command: str) -> bool:
    """A cheap test that spares most other commands a parse."""
    if "<<" in command:
        command = _LITERAL_HEREDOC.sub(r"\3\n", command)
    names = _TRIMMING.sub(" ", command).encode("ascii", "replace").translate(_ONLY_NAMES).split()
    if not _OF_INTEREST.isdisjoint(names):
        return True
    return "<" in command or command.count(">") > command.count(">&") + command.count(">/dev/null")


class _Shell(Commands):
    def __init__(self, project: Project, output: Output, cwd: str | None) -> None:
        super().__init__(project, output, cwd)
        self.words = Words("")
        self.variables: dict[str, str] = {"HOME": "~"}
        self.previous_cwd: str | None = None
        self.succeeded = YES
        self.depth = 0
        self.words_left = _MAX_WORDS

    def script(self, text: str, *, top: bool = False) -> list[Effect]:
        root = parse(text)
        if root is None:
            return self.other()
        outer, self.words = self.words, Words(text)
        printed = self._block(root, top=top) if top else self._subshell(root)
        self.words = outer
        return printed

    def _subshell(self, node: Node) -> list[Effect]:
        outer = self.cwd, self.previous_cwd, self.variables.copy()
        printed = self._block(node)
        self.cwd, self.previous_cwd, self.variables = outer
        return printed

    def _block(self, node: Node, *, top: bool = False) -> list[Effect]:
        if self.depth >= _MAX_DEPTH or self.words_left <= 0:
            return self.other()
        self.depth += 1
        outer, steps = self.happened, pipelines(node)
        printed: list[Effect] = []
        last: list[Effect] = []
        # Exit status 0 proves that every step of a closing `&&` chain ran.
        proven = len(steps)
        while top and not self.output.failed and proven and steps[proven - 1][0] == "&&":
            proven -= 1
        for index, (operator, stages) in enumerate(steps):
            before = self.succeeded
            runs = YES if operator == ";" else before if operator == "&&" else YES - before
            if runs == MAYBE and index >= proven:
                runs = YES
            self.happened = min(outer, runs)
            previous, last = last, self._pipeline(stages)
            if operator == "&&":
                self.succeeded = min(before, self.succeeded)
            elif operator == "||":
                self.succeeded = max(before, self.succeeded)
                _note_fallback(previous, last)
            printed += last
        # If a failed call ends in a command on a single file, that command failed.
        if top and self.output.failed and len(last) == 1 == len(steps[-1][1]) and last[0].op in ("read", "list"):
            last[0].happened = NO
        self.happened = outer
        self.depth -= 1
        return printed

    def _pipeline(self, stages: list[Stage]) -> list[Effect]:
        cwd = self.cwd
        stream = None
        for stage in stages:
            stream = self._stage(stage, stream)
        if len(stages) > 1:
            self.cwd = cwd
        return stream or []

    def _stage(self, stage: Stage, stdin: list[Effect] | None) -> list[Effect]:
        self.words_left -= 1
        if self.words_left <= 0:
            self.cwd = None
            return self.other()
        node, redirects = stage.node, stage.redirects
        is_command = node.type == "command"
        words = self._arguments(node, redirects) if is_command else []
        diverted = hushed = False
        for redirect in redirects:
            operator, target = self._redirect(redirect, words)
            if operator in ("<", "0<"):
                stdin = self.record("read", [target])
            elif operator.endswith((">", ">|")) or (operator == ">&" and not target.isdigit()):
                self.record("write", [target])
                diverted |= operator[0] in "1>&" and target not in ("/dev/stdout", "/dev/stderr")
                hushed |= operator[0] in "2&"
        substituted = self._substitutions() if self.words.substitutions else []
        self.succeeded = MAYBE
        printed = self._command(words, stdin, hushed) if is_command else self._compound(node, stdin)
        if substituted and words[:1] in (["echo"], ["printf"]):
            printed = substituted
        return [] if diverted else printed

    def _arguments(self, command: Node, redirects: list[Node]) -> list[str]:
        """The command's words. Redirects written among them join `redirects`."""
        if words := self.words.plain(command):
            self.words_left -= len(words)
            return words[:_MAX_WORDS]
        words = []
        for child in command.children:
            kind = child.type
            if kind == "file_redirect":
                redirects.append(child)
            elif kind not in ("variable_assignment", "herestring_redirect", "comment"):
                words += self.words.expand(child, self.variables)
        self.words_left -= len(words)
        return words[:_MAX_WORDS]

    def _expand(self, node: Node) -> list[str]:
        words = self.words.expand(node, self.variables)[: max(self.words_left, 0)]
        self.words_left -= len(words)
        return words

    def _redirect(self, redirect: Node, words: list[str]) -> tuple[str, str]:
        """The operator and its target. The grammar puts the command's later arguments here too: they join `words`."""
        text = self.words.text(redirect)
        if text in ("2>&1", "2>/dev/null"):
            return ("2>&", "1") if text == "2>&1" else ("2>", "/dev/null")
        operator, operands = "", []
        for child in redirect.children:
            if child.is_named and child.type != "file_descriptor":
                operands += self._expand(child)
            else:
                operator += self.words.text(child)
        words += operands[1:]
        return operator, operands[0] if operands else UNKNOWN

    def _substitutions(self) -> list[Effect]:
        nodes, self.words.substitutions = self.words.substitutions, []
        return [effect for node in nodes for effect in self._subshell(node)]

    def _compound(self, node: Node, stdin: list[Effect] | None) -> list[Effect]:
        kind = node.type
        if kind == "subshell":
            return self._subshell(node)
        if kind == "compound_statement":
            return self._block(node)
        if kind == "for_statement":
            return self._loop(node)
        if kind in _BRANCHING:
            outer, self.happened = self.happened, min(self.happened, MAYBE)
            printed = self._block(node)
            self.happened = outer
            return printed
        if kind == "file_redirect":
            return stdin or []
        for assignment in (node, *node.children):
            if assignment.type == "variable_assignment" and self.happened != NO:
                name, value = assignment.children[0], assignment.child_by_field_name("value")
                text = self.words.value(value, self.variables) if value else ""
                appends = assignment.children[1].type != "="
                self.variables[self.words.text(name)] = UNKNOWN if appends or len(text) > MAX_PATH else text
        self._substitutions()
        self.succeeded = YES if kind.startswith(("variable", "declaration")) else MAYBE
        return self.other() if kind == "ERROR" else []

    def _loop(self, node: Node) -> list[Effect]:
        variable, body = node.child_by_field_name("variable"), node.child_by_field_name("body")
        values = [value for child in node.children_by_field_name("value") for value in self._expand(child)]
        self._substitutions()
        printed = []
        if variable and body:
            for value in values or [UNKNOWN]:
                self.variables[self.words.text(variable)] = value
                printed += self._block(body)
        return printed

    def _command(self, words: list[str], stdin: list[Effect] | None, hushed: bool) -> list[Effect]:
        name = words[0].rpartition("/")[2] if words else ""
        program = PROGRAMS.get(name)
        while program and program.role == "wrapper":
            options, words = split_arguments(program, words[1:], stop=True)
            words = [] if name == "command" and "-v" in options else words[name == "timeout" :]
            while words and "=" in words[0]:
                del words[0]
            name = words[0].rpartition("/")[2] if words else ""
            program = PROGRAMS.get(name)
        if program is None:
            return self.run(words, stdin) if words else self.other()
        if program.role == "shell":
            options, operands = split_arguments(program, words[1:], stop=True)
            self.words_left -= len(operands[0]) // 16 if operands else 0
            return self.script(operands[0].replace(UNKNOWN, "${_}")) if "-c" in options and operands else self.other()
        if program.role == "cd":
            self._change_directory(name, split_arguments(program, words[1:])[1], hushed)
            return []
        printed = self.run(words, stdin)
        if name == "false" or (program.role == "read" and any(self.output.complains_of(it.word) for it in printed)):
            self.succeeded = NO if stdin is None else MAYBE
        elif program.role in ("echo", "silent") or (program.role == "read" and not hushed and name != "diff"):
            self.succeeded = YES
        return printed

    def _change_directory(self, name: str, operands: list[str], hushed: bool) -> None:
        target = "-" if name == "popd" else operands[0] if operands else "~"
        if self.happened == NO or self.output.complains_of(target):
            self.succeeded = NO
            return
        cwd = self.previous_cwd if target == "-" else self.project.resolve(target, self.cwd)
        self.previous_cwd, self.cwd = self.cwd, cwd
        self.succeeded = MAYBE if hushed else YES


def _note_fallback(tried: list[Effect], fallback: list[Effect]) -> None:
    """Of `tried || fallback`, only one side worked."""
    for effect in tried:
        if fallback and fallback[0].happened != NO:
            if fallback[0].op == "echo":
                effect.unless = fallback[0].word
            elif effect.op == "read":
                effect.happened = min(effect.happened, MAYBE)
