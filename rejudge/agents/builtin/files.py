"""File tools, named and shaped as Claude Code's, so that the same judges and `file_access` serve both."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path

from rejudge.agents.builtin.access import Access
from rejudge.agents.builtin.tool import MOST_CHARACTERS, Tool, ToolError
from rejudge.agents.globs import spec_of

NAMES = ("Read", "Glob", "Grep", "Write", "Edit")
MOST_FILE_BYTES = 20_000_000
_MOST_ALTERNATIVES = 1000


def tools(access: Access) -> list[Tool]:
    files = _Files(access)
    return [Tool.of(name, getattr(files, name.lower())) for name in NAMES]


def text_of(file: Path) -> str:
    if not file.is_file():
        raise ToolError("It is a folder. Use Glob to list it." if file.is_dir() else "File does not exist.")
    if file.stat().st_size > MOST_FILE_BYTES or b"\0" in (data := file.read_bytes()):
        raise ToolError(f"It is not text, or has more than {MOST_FILE_BYTES:,} bytes.")
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def texts_under(access: Access, top: Path, wanted: Callable[[Path], bool] = bool) -> Iterator[tuple[Path, str]]:
    for file in filter(wanted, access.files_under(top)):
        try:
            yield file, text_of(file)
        except (ToolError, OSError):
            continue


@dataclass
class _Files:
    access: Access

    def read(self, file_path: str, offset: int = 1, limit: int = 2000, column: int = 1) -> str:
        """Read a text file, with its lines numbered. `offset` is the first line, and `limit` the most lines. To
        go on in a very long line, give the `column` to start from."""
        lines, first = text_of(self.access.to_read(file_path)).removesuffix("\n").split("\n"), max(offset, 1)
        asked = enumerate(lines[first - 1 :][:limit], first)
        shown = [f"{number}\t{line[max(column, 1) - 1 :]}" for number, line in asked]
        left = len(lines) - (first - 1) - len(shown)
        return "\n".join(shown + [f"[{left:,} more lines]"] * (left > 0))

    def glob(self, pattern: str, path: str = ".") -> str:
        """List the files under the folder `path` that match a glob, such as **/*.md."""
        top = self._top(path)
        return "\n".join(map(self.access.shown, filter(_matcher(pattern, top), self.access.files_under(top)))) or (
            "No files found"
        )

    def grep(self, pattern: str, path: str = ".", glob: str = "**", output_mode: str = "files_with_matches") -> str:
        """Search files for a regex; begin it with (?i) to ignore case. It lists the files that match, or with
        `output_mode` "content", the lines."""
        # RE2 takes linear time, so no pattern that a model writes can hang a run.
        import pyarrow as pa
        from pyarrow.compute import indices_nonzero, match_substring_regex

        top, found, size = self._top(path), list[str](), 0
        for file, text in texts_under(self.access, top, _matcher(glob, top)):
            name, lines = self.access.shown(file), text.split("\n")
            hits = indices_nonzero(match_substring_regex(pa.array(lines), pattern)).to_pylist()
            shown = [f"{name}:{at + 1}:{lines[at][:500]}" for at in hits] if output_mode == "content" else [name]
            found += shown[: len(hits)]
            if (size := size + sum(map(len, shown[: len(hits)]))) > MOST_CHARACTERS:
                break
        return "\n".join(found) or "No matches found"

    def write(self, file_path: str, content: str) -> str:
        """Write a file whole, making its folders."""
        file = self.access.to_write(file_path, "Write")
        if (existed := file.exists()) and not file.is_file():
            raise ToolError("It is no file.")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode())
        return f"The file {file_path} has been updated." if existed else f"File created successfully at: {file_path}"

    def edit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> str:
        """Replace exact text in a file. `old_string` must occur once, unless `replace_all` is set."""
        text_of(file := self.access.to_write(file_path, "Edit"))
        data, old, new = file.read_bytes(), old_string.encode(), new_string.encode()
        # Read shows every line's end as \n, and the file keeps its own.
        if b"\r\n" in data and (old not in data or data.count(b"\n") == data.count(b"\r\n")):
            old, new = (re.sub(rb"\r?\n", b"\r\n", text) for text in (old, new))
        if not old or not (times := data.count(old)):
            raise ToolError("old_string is not in the file.")
        if times > 1 and not replace_all:
            raise ToolError(f"old_string occurs {times} times. Give more of the text, or set replace_all.")
        file.write_bytes(data.replace(old, new))
        return f"The file {file_path} has been updated."

    def _top(self, path: str) -> Path:
        """Finding nothing under a misspelt path would pass for evidence of absence."""
        if not (top := self.access.to_read(path)).exists():
            raise ToolError(f"Path does not exist: {path}")
        return top


def _matcher(glob: str, top: Path) -> Callable[[Path], bool]:
    """As in a .gitignore, and with {a,b}."""
    parts = re.split(r"\{([^{}]*)\}", glob.removeprefix(f"{top}/").removeprefix("./"))
    choices = [part.split(",") if index % 2 else [part] for index, part in enumerate(parts)]
    if prod(map(len, choices)) > _MOST_ALTERNATIVES:
        raise ToolError("The glob has too many alternatives.")
    spec = spec_of(map("".join, product(*choices)))
    return lambda file: file == top or spec.match_file(file.relative_to(top))
