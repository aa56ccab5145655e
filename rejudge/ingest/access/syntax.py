"""From a command's text to pipelines of words, by way of tree-sitter's bash grammar."""

from __future__ import annotations

import re
import threading
from typing import TYPE_CHECKING

import msgspec

from rejudge.ingest.access.paths import MAX_PATH, UNKNOWN

if TYPE_CHECKING:
    from tree_sitter import Node

# Error recovery in the parser is quadratic, so only this much is parsed.
MAX_COMMAND = 8192

_SEQUENCES = frozenset(("list", "pipeline", "redirected_statement", "negated_command", "heredoc_redirect"))
_BRANCHES = frozenset(("do_group", "elif_clause", "else_clause", "case_item"))
_OPERATORS = {"&&": "&&", "||": "||", "|": "|", "|&": "|"}
_STATEMENTS = (
    frozenset(
        ("command", "declaration_command", "test_command", "variable_assignment", "variable_assignments", "subshell")
    )
    | {f"{kind}_statement" for kind in ("compound", "for", "c_style_for", "while", "if", "case")}
    | {"ERROR"}
)
_PLAIN = re.compile(r"[^\\*?\[{$`'\"<>]*")
_PLAIN_COMMAND = re.compile(r"[\w./-]++(?: [ \w./=:,@%+~-]*+)?")
_ESCAPE_OR_GLOB = re.compile(r"\\(.)|[*?\[]", re.DOTALL)
QUOTED_ESCAPE = re.compile(r'\\([$`"\\])')
_BRACES = re.compile(r"([^{}$`'\"\\]*)\{([^{}$`'\"\\]*)\}([^{}$`'\"\\]*)")
_HEREDOC_DELIMITER = re.compile(rb"<<-?\s*+(?:'[^'\n]*+|\"[^\"\n]*+|(?:\\.|\S)*+)", re.DOTALL)
_local = threading.local()


class Stage(msgspec.Struct, gc=False):
    node: Node
    redirects: list[Node]


def parse(command: str) -> Node | None:
    # One byte per character keeps node offsets valid in `command`.
    source = command[:MAX_COMMAND].encode("ascii", "replace")
    # The grammar's scanner is C, and keeps open heredocs in a fixed 1 KB buffer: stay well clear of its end.
    if b"<<" in source and sum(len(start) + 8 for start in _HEREDOC_DELIMITER.findall(source)) > 512:
        return None
    if not hasattr(_local, "parser"):
        import tree_sitter
        import tree_sitter_bash

        _local.parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
    root: Node = _local.parser.parse(source).root_node
    return root


def pipelines(block: Node) -> list[tuple[str, list[Stage]]]:
    """The block's pipelines, each with the operator before it: `&&`, `||` or `;`.

    The grammar hangs the redirect of `a && b > f` on the whole list, so its nesting is flattened and read in order.
    """
    found: list[tuple[str, list[Stage]]] = []
    operator = ";"
    pending = block.children[::-1]
    while pending:
        node = pending.pop()
        kind = node.type
        if kind in _STATEMENTS or (kind == "file_redirect" and _stands_alone(node)):
            stage = Stage(node, [node] if kind == "file_redirect" else [])
            if operator == "|" and found:
                found[-1][1].append(stage)
            else:
                found.append((operator, [stage]))
            operator = ";"
        elif kind in _OPERATORS:
            operator = _OPERATORS[kind]
        elif kind in _SEQUENCES or kind in _BRANCHES:
            pending += node.children[::-1]
        elif kind == "file_redirect" and found:
            found[-1][1][-1].redirects.append(node)
    return found


def _stands_alone(redirect: Node) -> bool:
    """As in `> file` or `$(< file)`."""
    return redirect.prev_named_sibling is None


class Words:
    """Expands the words of one command text. Substitutions that it meets are left in `substitutions`."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.substitutions: list[Node] = []

    def text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte]

    def plain(self, command: Node) -> list[str] | None:
        """The words of a command with nothing to expand, as most are, without visiting its nodes."""
        text = self.source[command.start_byte : command.end_byte]
        return text.split() if _PLAIN_COMMAND.fullmatch(text) else None

    def expand(self, node: Node, variables: dict[str, str]) -> list[str]:
        text = self.source[node.start_byte : node.end_byte]
        if _PLAIN.fullmatch(text):
            return [text]
        if (braces := _BRACES.fullmatch(text)) and "," in braces[2]:
            return [_unquoted(braces[1] + choice + braces[3]) for choice in braces[2].split(",", 64)]
        value = self.value(node, variables)
        return value.split() if node.type in ("simple_expansion", "expansion") else [value]

    def value(self, node: Node, variables: dict[str, str]) -> str:
        kind, text = node.type, self.text(node)
        if kind in ("word", "number"):
            return _unquoted(text)
        if kind == "raw_string":
            return text[1:-1]
        if kind == "string" and "$" not in text and "`" not in text:
            return QUOTED_ESCAPE.sub(r"\1", text[1:-1]) if "\\" in text else text[1:-1]
        if kind == "string_content":
            return QUOTED_ESCAPE.sub(r"\1", text)
        if kind in ("simple_expansion", "expansion"):
            # Inside quotes, the grammar counts blanks before an expansion as part of it.
            blanks, _, name = text.partition("$")
            return blanks + variables.get(name.strip("{}"), UNKNOWN)
        if kind in ("string", "concatenation", "command_name"):
            value = "".join(self.value(part, variables) for part in node.children)
            return value if len(value) <= MAX_PATH and (kind == "string" or "{" not in value) else _braced(value)
        if kind in ("command_substitution", "process_substitution"):
            self.substitutions.append(node)
        return {'"': text[:-1], "$": "$"}.get(kind, UNKNOWN)


def _unquoted(text: str) -> str:
    return _ESCAPE_OR_GLOB.sub(lambda match: match[1] or UNKNOWN, text)


def _braced(value: str) -> str:
    """Keeps find's placeholder; any other braces are an expansion that we do not follow."""
    return value if value == "{}" else value[:MAX_PATH].partition("{")[0] + UNKNOWN
