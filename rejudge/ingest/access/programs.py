"""The programs we know, and how to tell their files from their options."""

import msgspec


class Program(msgspec.Struct, frozen=True):
    role: str
    valued: frozenset[str] = frozenset()
    """Options that take a value."""
    script: frozenset[str] | None = None
    """If set, the first operand is a script or pattern, unless one of these options supplied it."""


def _programs(names: str, role: str, valued: str = "", script: str | None = None) -> dict[str, Program]:
    script_options = None if script is None else frozenset(script.split())
    return dict.fromkeys(names.split(), Program(role, frozenset(f"{valued} {script or ''}".split()), script_options))


_PATTERN = "-e -f --regexp --file"
_SEARCH = "-A -B -C -m --after-context --before-context --context --max-count --max-depth"

PROGRAMS = {
    **_programs("cat tac less more rev", "read"),
    **_programs("head tail", "read", "-n -c --lines --bytes"),
    **_programs("nl", "read", "-b -d -f -h -i -l -n -s -v -w"),
    **_programs("bat batcat", "read", "-l -r -H --language --line-range --style --theme --paging --color"),
    **_programs("cut paste", "read", "-b -c -d -f --delimiter --fields"),
    **_programs("sort", "read", "-k -t -o -S -T --key --output"),
    **_programs("uniq fold fmt column strings", "read", "-f -s -w -n"),
    **_programs("xxd od hexdump", "read", "-l -s -n -N -j -t -A"),
    **_programs("diff", "read", "-U -C -I -x -W --label --exclude"),
    **_programs("sed gsed", "read", "-l", script="-e -f --expression --file"),
    **_programs("awk gawk mawk", "read", "-F -v -i", script="-f"),
    **_programs("jq yq", "read", "--indent --arg --argjson --slurpfile --rawfile", script="-f --from-file"),
    **_programs("grep egrep fgrep", "search", f"{_SEARCH} -d -D --include --exclude --exclude-dir", _PATTERN),
    **_programs(
        "rg", "search", f"{_SEARCH} -g -t -T -r -j -M -d -E --glob --iglob --type --type-not --color --sort", _PATTERN
    ),
    **_programs("ag", "search", f"{_SEARCH} -G --ignore --ignore-dir --depth", ""),
    **_programs("ls", "list", "-I -w --ignore"),
    **_programs("tree", "list", "-L -I -P -o"),
    **_programs("du", "list", "-d --exclude"),
    **_programs("fd", "list", "-e -t -d -E --extension --type --max-depth --exclude", ""),
    **_programs("wc file stat md5sum sha256sum shasum", "describe", "--format"),
    **_programs("touch", "write", "-d -r -t"),
    **_programs("cp mv", "copy", "-t -S --target-directory"),
    **_programs("tee tr", "relay"),
    **_programs("find", "find"),
    **_programs("git", "git", "-C -c --git-dir --work-tree"),
    **_programs("cd pushd popd", "cd"),
    **_programs("echo printf", "echo"),
    **_programs("true false : mkdir rm chmod sleep set", "silent"),
    **_programs("bash sh zsh dash", "shell", "-o"),
    **_programs("xargs", "xargs", "-I -n -P -d -L -s -E"),
    **_programs("env sudo time timeout command builtin nohup exec", "wrapper", "-u -g -k -s --signal"),
}

_TWO_VALUES = frozenset(("--arg", "--argjson", "--slurpfile", "--rawfile"))


def split_arguments(program: Program, words: list[str], *, stop: bool = False) -> tuple[dict[str, str], list[str]]:
    """Options with their values, and operands. With `stop`, options end at the first operand."""
    options: dict[str, str] = {}
    operands: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            operands += rest
        elif word[:1] != "-" or word == "-":
            operands.append(word)
            if stop:
                operands += rest
        elif word[1] == "-":
            name, equals, value = word.partition("=")
            options[name] = next(rest, "") if not equals and name in program.valued else value
            if name in _TWO_VALUES:
                next(rest, "")
        elif word[1:].isdigit():
            options["-NUMBER"] = word[1:]
        else:
            for end, letter in enumerate(word[1:], 2):
                name = "-" + letter
                if name in program.valued:
                    value = word[end:] or next(rest, "")
                    options[name] = f"{options[name]}|{value}" if name in options else value
                    break
                options[name] = ""
    return options, operands
