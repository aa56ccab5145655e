"""What one simple command does to files, and what it passes down its pipe."""

from collections.abc import Callable

from rejudge.ingest.access.evidence import MAYBE, YES, Effect
from rejudge.ingest.access.grep_output import Search
from rejudge.ingest.access.output import Output
from rejudge.ingest.access.paths import UNKNOWN, Project
from rejudge.ingest.access.programs import PROGRAMS, split_arguments

_NAMES_ONLY = frozenset(("-l", "-L", "--files", "--files-with-matches", "--files-without-match", "--name-only"))
_NO_LINES = _NAMES_ONLY | {"-c", "--count", "--count-matches", "-q", "--quiet", "--silent"}
_RECURSIVE = frozenset(("-r", "-R", "--recursive", "--dereference-recursive"))
_CONTEXT = frozenset(("-A", "-B", "-C", "-NUMBER", "--after-context", "--before-context", "--context"))
_PATTERN_ABSENT = frozenset(("-v", "--invert-match", "-f", "--file", "-o"))
_RESHAPERS = frozenset(("cut", "awk", "gawk", "mawk", "sed", "gsed", "tr", "rev", "uniq", "nl"))


class Commands:
    """Collects the effects of one call. `cwd` and `happened` describe the command about to run."""

    def __init__(self, project: Project, output: Output, cwd: str | None) -> None:
        self.project = project
        self.output = output
        self.cwd = cwd
        self.happened = YES
        self.effects: list[Effect] = []

    def run(self, words: list[str], stdin: list[Effect] | None) -> list[Effect]:
        """Returns what the command prints. `stdin` is None unless something feeds it."""
        name = words[0].rpartition("/")[2]
        program = PROGRAMS.get(name)
        if program and program.role in _ROLES:
            return _ROLES[program.role](self, name, words[1:], stdin)
        return stdin if stdin and words[1:] == ["-m", "json.tool"] else self.other()

    def record(self, op: str, words: list[str], program: str = "") -> list[Effect]:
        effects = [Effect(op, it, self.cwd, self.happened, program) for it in words if it != "-" and it[:5] != "/dev/"]
        self.effects += effects
        return effects

    def other(self) -> list[Effect]:
        return [Effect("other", UNKNOWN, None, self.happened)]

    def _read(self, name: str, words: list[str], stdin: list[Effect] | None) -> list[Effect]:
        program = PROGRAMS[name]
        options, files = split_arguments(program, words)
        if program.script is not None:
            # BSD sed takes an empty backup suffix as a word of its own.
            files = [file for file in files if file][program.script.isdisjoint(options) :]
            files = [file for file in files if "=" not in file] if name.endswith("awk") else files
        if name in ("sed", "gsed", "yq") and ("-i" in options or "--in-place" in options):
            self.record("write", files)
            return []
        if name == "diff" and not options.keys().isdisjoint(("-q", "--brief", "-r")):
            return self.record("list", files)
        printed = self.record("read", files, name)
        if name in ("head", "tail") and "-q" not in options:
            for effect in printed:
                effect.headed = len(files) > 1 or UNKNOWN in effect.word
        if name == "sort" and "-o" in options:
            self.record("write", [options["-o"]])
            return []
        if stdin and (not files or "-" in files):
            self._filter(name, options, stdin)
            printed += stdin
        return printed if printed or stdin is not None else self.other()

    def _filter(self, name: str, options: dict[str, str], stdin: list[Effect]) -> None:
        if name in _RESHAPERS:
            for effect in stdin:
                if effect.search:
                    effect.search.reshaped = True
        elif name in ("head", "tail") and len(stdin) > 1:
            limit = options.get("-n") or options.get("-NUMBER") or "10"
            if limit.isdecimal() and len(limit) < 9 and self.output.text.count("\n") + 1 >= int(limit):
                for effect in stdin[1:] if name == "head" else stdin[:-1]:
                    effect.happened = min(effect.happened, MAYBE)

    def _search(self, name: str, words: list[str], stdin: list[Effect] | None) -> list[Effect]:
        options, targets = split_arguments(PROGRAMS["grep" if name == "git" else name], words)
        given = options.keys() - ({"-L"} if name == "rg" else set())
        pattern = options.get("-e") or options.get("--regexp") or ""
        if targets and given.isdisjoint(("-e", "--regexp", "-f", "--file", "--files")):
            pattern = targets.pop(0)
        if UNKNOWN in pattern or not given.isdisjoint(_PATTERN_ABSENT):
            pattern = ""
        recursive = not given.isdisjoint(_RECURSIVE) or name == "git" or (name in ("rg", "ag") and stdin is None)
        names_only = not given.isdisjoint(_NO_LINES)
        if targets in ([], ["-"]) and not recursive:
            return self._search_stdin(stdin or [], pattern, names_only)
        targets = targets or ["."]
        if names_only:
            listed = self.record("list", targets)
            return [] if "-q" in given else listed
        unnamed = not given.isdisjoint(("-h", "--no-filename", "--heading")) or (name == "rg" and "-I" in given)
        (effect,) = self.record("search", [UNKNOWN], name)
        effect.search = Search(
            targets,
            pattern,
            recursive=recursive or name in ("rg", "ag"),
            numbered="-n" in given or "--line-number" in given,
            context=not given.isdisjoint(_CONTEXT),
            unnamed=unnamed,
        )
        return [effect]

    def _search_stdin(self, stdin: list[Effect], pattern: str, names_only: bool) -> list[Effect]:
        reads = [effect for effect in stdin if effect.op == "read"]
        for effect in reads:
            effect.op = "list" if names_only else "search"
            effect.search = None if names_only else Search([effect.word], pattern, unnamed=True)
        # Lines of several files, once mixed, cannot be told apart.
        if names_only or len(reads) > 1:
            return self.other()
        return [effect for effect in stdin if effect.op != "echo"]

    def _list(self, name: str, words: list[str], stdin: list[Effect] | None) -> list[Effect]:
        program = PROGRAMS[name]
        paths = split_arguments(program, words)[1][program.script is not None :]
        if name == "stat":
            paths = [path for path in paths if "%" not in path]
        return self.record("list", paths or (["."] if program.role == "list" else [])) or self.other()

    def _write(self, name: str, words: list[str], stdin: list[Effect] | None) -> list[Effect]:
        options, files = split_arguments(PROGRAMS[name], words)
        if name in ("cp", "mv") and files:
            folder = options.get("-t") or options.get("--target-directory")
            target = folder or files.pop()
            if folder or len(files) > 1 or target.endswith(("/", ".")):
                files = [f"{target}/{file.rstrip('/').rpartition('/')[2]}" for file in files]
            else:
                files = [target]
        if name != "tr":
            self.record("write", files)
        return (stdin or []) if PROGRAMS[name].role == "relay" else []

    def _find(self, name: str, words: list[str], stdin: list[Effect] | None) -> list[Effect]:
        words = words[1:] if words and words[0] in ("-H", "-L", "-P", "-E") else words
        end = next((at for at, word in enumerate(words) if word[:1] in "-(!"), len(words))
        listed = self.record("list", words[:end] or ["."], name)
        if "-exec" not in words:
            return listed
        command = words[words.index("-exec") + 1 :]
        end = next((at for at, word in enumerate(command) if word in (";", "+")), len(command))
        printed = self._run_on_names(command[:end], "{}", listed)
        if command[end : end + 1] == [";"] and "/dev/null" not in command:
            _one_file_at_a_time(command, printed)
        return printed

    def _xargs(self, name: str, words: list[str], stdin: list[Effect] | None) -> list[Effect]:
        options, command = split_arguments(PROGRAMS[name], words, stop=True)
        if "-I" not in options:
            return self._run_on_names([*command, "{}"], "{}", stdin or [])
        printed = self._run_on_names(command, options["-I"], stdin or [])
        _one_file_at_a_time(command, printed)
        return printed

    def _run_on_names(self, command: list[str], placeholder: str, sources: list[Effect]) -> list[Effect]:
        program = PROGRAMS.get(command[0].rpartition("/")[2]) if command else None
        if not program or not placeholder or program.role not in ("read", "search"):
            return self.other()
        found = len(sources) == 1 and sources[0].program == "find"
        names = (sources[0].word.rstrip("/") + "/" if found else "") + UNKNOWN
        return self.run([word.replace(placeholder, names, 1) for word in command], None)

    def _git(self, name: str, words: list[str], stdin: list[Effect] | None) -> list[Effect]:
        options, command = split_arguments(PROGRAMS[name], words, stop=True)
        cwd = self.cwd
        if "-C" in options:
            self.cwd = self.project.resolve(options["-C"], cwd)
        printed = []
        if command[:1] == ["grep"]:
            printed = self._search(name, command[1:], None)
        elif command[:1] == ["ls-files"]:
            printed = self._list("ls", command[1:], None)
        elif command[:1] == ["show"]:
            files = [word.partition(":")[2] for word in command[1:] if ":" in word and word[0] != "-"]
            printed = self.record("read", files)
            # Git takes these from the top of the repository, which we take the project's root to be.
            for effect in printed:
                if "-C" not in options and not effect.word.startswith(("./", "../")):
                    effect.cwd = self.project.root
        self.cwd = cwd
        return printed or self.other()

    def _echo(self, name: str, words: list[str], stdin: list[Effect] | None) -> list[Effect]:
        text = " ".join(words)
        if name == "printf" or UNKNOWN in text or "\\" in text or "\n" in text or words[:1] in (["-n"], ["-e"]):
            return self.other()
        return [Effect("echo", text.strip(), None, self.happened)]


def _one_file_at_a_time(command: list[str], printed: list[Effect]) -> None:
    """Given a single file, grep names it only if asked to."""
    named = any(word == "--with-filename" or (word[:1] == "-" and "H" in word) for word in command)
    for effect in printed:
        if effect.search and not named:
            effect.search.unnamed = True


_ROLES: dict[str, Callable[[Commands, str, list[str], list[Effect] | None], list[Effect]]] = {
    "read": Commands._read,
    "search": Commands._search,
    **dict.fromkeys(("list", "describe"), Commands._list),
    **dict.fromkeys(("write", "copy", "relay"), Commands._write),
    "find": Commands._find,
    "xargs": Commands._xargs,
    "git": Commands._git,
    "echo": Commands._echo,
    "silent": lambda *_: [],
}
