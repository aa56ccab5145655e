"""Which files a search's output shows lines of."""

import re

import msgspec

from rejudge.ingest.access.paths import UNKNOWN, Project, Row, could_expand_to, known_part

_MATCH_LINE = re.compile(r"\n((?:[A-Za-z]:[\\/])?[^:\n]{1,1024}+):(\d++:)?")
_CONTEXT_LINE = re.compile(r"\n((?:[A-Za-z]:[\\/])?[^:\s]{1,1024}?\.[A-Za-z]\w{0,9})-\d+-")
_NUMBERED_LINE = re.compile(r"^\s{0,8}\d+[:-]", re.MULTILINE)
_STARTS_WITH_A_PATH = re.compile(r"[^\s:/]*+/[^\s:]*+:")
_EXTENSION = re.compile(r"[^/]\.[A-Za-z]\w{0,9}$")
_REGEX_SYNTAX = re.compile(r"\\.|\[[^\]]{0,64}\]|\{[\d,]{0,16}\}|.[*?]|\W")


class Search(msgspec.Struct, gc=False):
    targets: list[str]
    pattern: str = ""
    """Empty if matching lines need not contain it."""
    recursive: bool = False
    numbered: bool = False
    """Line numbers were asked for. The Grep tool's default varies by version, so False proves nothing."""
    context: bool = False
    unnamed: bool = False
    """Lines carry no file name, however many files there are."""
    reshaped: bool = False
    """A later program may have cut the names off."""


def search_rows(search: Search, text: str, project: Project, cwd: str | None, *, alone: bool) -> list[Row]:
    """An ok row per file with lines in `text`, else a failed row per target. `alone`: nothing else wrote to `text`."""
    if text.strip():
        if not search.unnamed and (files := _named_files(search, text, project, cwd, alone)):
            return [(path, "search", True) for path in files]
        if _is_one_file(search, text, alone) and (alone or _could_have_matched(search, text)):
            path = project.resolve(search.targets[0], cwd)
            return [(path, "search", path not in (cwd, project.root))]
    return [(project.resolve(known_part(target), cwd), "search", False) for target in search.targets]


def _named_files(search: Search, text: str, project: Project, cwd: str | None, alone: bool) -> list[str]:
    globs = [target for target in search.targets if UNKNOWN in target]
    exact = {path for target in search.targets if (path := project.resolve(target, cwd))}
    folders = tuple("" if path == "." else path.rstrip("/") + "/" for path in exact) if search.recursive else ()
    # A glob that matches one file prints no names, so its lines may only look prefixed.
    trusted = alone and not globs and not search.reshaped
    files = []
    for name, numbered in _prefixes(search, text).items():
        if (trusted or _looks_like_a_path(name, numbered)) and (path := project.resolve(name, cwd)):
            expanded = any(could_expand_to(glob + UNKNOWN * search.recursive, name) for glob in globs)
            if expanded or path in exact or path.startswith(folders):
                files.append(path)
    return files


def _prefixes(search: Search, text: str) -> dict[str, bool]:
    """Each name that starts a line, and whether a line number follows it."""
    text = "\n" + text
    found = _MATCH_LINE.findall(text)
    names = {name: True for name, number in found if number}
    if not search.numbered:
        names = {name: False for name, _ in found} | names
    if not search.context:
        return names
    # A file's matching line may have been cut off, leaving only the context before it.
    for name in dict.fromkeys(_CONTEXT_LINE.findall(text)):
        names.setdefault(name, True)
    return {name: numbered for name, numbered in names.items() if not _is_context(name, names)}


def _is_context(name: str, names: dict[str, bool]) -> bool:
    """Whether `name` is really another file's `path-12-` or `path-` prefix plus text up to a colon."""
    parts = name.split("-", 32)
    for index in range(1, len(parts)):
        file = "-".join(parts[:index])
        if file in names and (not names[file] or (parts[index].isdigit() and index + 1 < len(parts))):
            return True
    return False


def _looks_like_a_path(name: str, numbered: bool) -> bool:
    if " " in name:
        return numbered and name[0] != " " and bool(_EXTENSION.search(name))
    return (numbered and not name.isdigit()) or "/" in name or bool(_EXTENSION.search(name))


def _is_one_file(search: Search, text: str, alone: bool) -> bool:
    target = search.targets[0]
    if len(search.targets) > 1 or UNKNOWN in target or target.endswith("/"):
        return False
    # Had it been a folder, the lines would carry names.
    names_would_show = alone and not (search.unnamed or search.reshaped or _STARTS_WITH_A_PATH.match(text))
    return not search.recursive or names_would_show or bool(_EXTENSION.search(target))


def _could_have_matched(search: Search, text: str) -> bool:
    """Looks for the pattern's literal words. Running an untrusted regular expression could take for ever."""
    if search.numbered and not search.reshaped and not _NUMBERED_LINE.search(text):
        return False
    text = text.lower()
    branches = search.pattern.lower().replace("\\|", "|").split("|", 16)
    return any(max(_REGEX_SYNTAX.split(branch), key=len) in text for branch in branches)
