"""The files that coverage is about, and which of them each access of a trace was to."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from rejudge.agents.globs import spec_of
from rejudge.judges.applying import Applied
from rejudge.metrics.coverage.expected import matches
from rejudge.schemas.tables import BOOL, TEXT, table_of
from rejudge.store.database import Database
from rejudge.suites.project import Project
from rejudge.suites.repository import ENTRY_POINTS, SKILL_FILE, Repository, doc_format, text_of, walk

_FILES = table_of(path=TEXT, kind=TEXT, format=TEXT, skill=TEXT, published=BOOL, present=BOOL, listed=BOOL)
_SPELLINGS = table_of(tail=TEXT, doc=TEXT, start=TEXT, plain=BOOL)
_PAIRS = table_of(name=TEXT, path=TEXT)
_SETUP = re.compile(r"/(commands|agents|rules|output-styles)(?=/)")
_IMPORT = re.compile(r"```.*?```|`[^`\n]*`|(?<!\S)@(\S+\.\w+)", re.DOTALL)
_TEST_DATA = re.compile(r"((?!docs?/)[^/]+/)*(evals?|fixtures|testdata)/")


class Inventory:
    """Keeps `cov_files`, and `cov_wanted`, which has the file that each name in a case's key stands for."""

    def __init__(self, db: Database, folder: Path, applied: Applied | None) -> None:
        self._db = db
        self.repository = walk(folder)
        self.root = self.repository.root
        self.top = Project.of(self.root / SKILL_FILE).root
        """Where agents usually start: the checkout, of which `root` may be one folder."""
        self._keys = spec_of(f"/{key}" for key in (applied.suite.key_paths if applied else ()))
        self._skills = {skill.path.removesuffix(SKILL_FILE): skill.name for skill in self.repository.skills}
        self._outputs = _output_names(db, self.root)
        self.docs = [path for path in self.repository.docs if not self._is_test_data(path)]

    def keep(self, arguments: dict[str, Any]) -> None:
        wanted = self._keep_wanted(arguments)
        listed = {*self.docs, *wanted}
        paths = sorted({*self.repository.docs, *wanted})
        rows = [(*self._describe(path), wanted.get(path, True), path in listed) for path in paths]
        self._db.load("cov_files", _FILES.from_tuples(rows))
        self._db.load("cov_spellings", _SPELLINGS.from_tuples(list(self._spellings(paths))))

    def _describe(self, path: str) -> tuple[str, str, str | None, str | None, bool]:
        """A skill is `published`, for use in any project, unless it is among this project's own settings."""
        name, format = path.rpartition("/")[2], doc_format(self.repository.prefix + path)
        home, part = self._skill_folder(path), self._part_of_setup(path)
        skill = Path(name).stem if part == "commands" else None if home is None else self._skills[home]
        if part == "commands" or name == SKILL_FILE:
            kind = "skill"
        else:
            kind = "entry_point" if part or path in self._autoloaded else "doc" if format else "file"
        published = bool(skill) and not re.search(r"(^|/)\.\w+/", self._from_top(path))
        return _composed(path), kind, format, skill and _composed(skill), published

    def _part_of_setup(self, path: str) -> str | None:
        """`commands`, `agents` or the like, for a file in such a folder of a plugin or of an agent's settings."""
        for part in _SETUP.finditer(whole := f"{self.root}/{path}"):
            above = Path(whole[: part.start()])
            if above.name in (".claude", ".cursor") or (above / ".claude-plugin").is_dir():
                return part[1]
        return None

    @cached_property
    def _autoloaded(self) -> set[str]:
        """The entry points, and the docs that they take in with `@path`."""
        linked = (target for link, target in self.repository.links.items() if Path(link).name in ENTRY_POINTS)
        waiting = [*self.repository.entry_points, *linked]
        found, docs = set(waiting), set(self.repository.docs)
        while waiting:
            path = waiting.pop()
            named = filter(None, _IMPORT.findall(text_of(self.root / path)))
            new = {os.path.normpath(Path(path).parent / name) for name in named} & docs - found
            found |= new
            waiting += new
        return found

    def _skill_folder(self, path: str) -> str | None:
        return next((folder for folder in _folders_of(path) if folder in self._skills), None)

    def _is_test_data(self, path: str) -> bool:
        """Prompts, graders, fixtures and runs' outputs are Markdown too. They are listed only once a run used them."""
        name = path.rpartition("/")[2]
        if any((folder, name) in self._outputs for folder in _folders_of(path)):
            return True
        within_skill = path[len(self._skill_folder(path) or "") :]
        is_fixture = re.search(r"(^|/)(fixtures|testdata)/", path)
        return bool(is_fixture or _TEST_DATA.match(within_skill)) or self._keys.match_file(path)

    def _keep_wanted(self, arguments: dict[str, Any]) -> dict[str, bool]:
        """Gives the files that today's cases expect, and whether each exists."""
        cases = "SELECT id AS run_id, NULL::VARCHAR AS cwd, annotations FROM cov_cases"
        nothing = "FROM cov_access LIMIT 0"
        self._db.keep("cov_names", f"SELECT DISTINCT run_id AS id, name FROM ({matches(cases, nothing)})", **arguments)
        names = [name for (name,) in self._db.rows("SELECT DISTINCT name FROM cov_names")]
        files = self._files_named(names, self.repository, arguments)
        if self.repository.prefix and len(files) < len(names):
            files = self._files_named(names, walk(self.top), arguments) | files
        self._db.load("cov_named", _PAIRS.from_tuples([(name, _composed(files.get(name, name))) for name in names]))
        self._db.keep("cov_wanted", "FROM cov_names JOIN cov_named USING (name) JOIN cov_cases USING (id)")
        current = self._db.rows("SELECT DISTINCT name FROM cov_wanted WHERE current")
        return {files.get(name, name): name in files for (name,) in current}

    def _files_named(self, names: Collection[str], among: Repository, arguments: dict[str, Any]) -> dict[str, str]:
        """The file that would satisfy each name if a run read it. Of several, the one nearest the root."""
        walked = among.ending_in(*{name.rpartition("/")[2].lower() for name in names}) if names else []
        # The walk lists no link and nothing that git ignores, but a run can read those too.
        places = [among.root / path for path in (*walked, *names)] + [self.top / name for name in names]
        files = [os.path.relpath(place, self.root) for place in places if os.path.isfile(place)]
        self._db.load(
            "cov_present",
            _PAIRS.from_tuples([(path, seen) for path in set(files) for seen in {path, self._from_top(path)}]),
        )
        run = "SELECT '' AS run_id, $top AS cwd, {expected_files: list(DISTINCT name)} AS annotations FROM cov_names"
        reads = "SELECT '' AS run_id, 0 AS seq, NULL AS agent_id, path, 'read' AS op, true AS ok FROM cov_present"
        found = self._db.rows(
            f"""SELECT m.name, arg_min(p.name, (p.name ^@ '../', len(p.name), p.name)) FROM ({matches(run, reads)}) m
            JOIN cov_present p ON nfc_normalize(p.path) = m.path GROUP BY ALL""",
            top=str(self.top),
            **arguments | {"preloaded_files": []},
        )
        return {name: self._followed(path) for name, path in found}

    def _followed(self, path: str) -> str:
        real = (self.root / path).resolve()
        return real.relative_to(self.root).as_posix() if real.is_relative_to(self.root) else path

    def _from_top(self, path: str) -> str:
        return path if self.root == self.top else os.path.relpath(self.root / path, self.top)

    def _spellings(self, paths: list[str]) -> Iterator[tuple[str, str, str | None, bool]]:
        """The endings by which a path is known to be a file's.

        An ending counts after the folder named `start` or, if `plain`, as the whole path from where the run began.
        """
        links = defaultdict(list)
        for link, target in self.repository.links.items():
            links[target].append(link)
        for path in paths:
            doc = _composed(path)
            targets = (folder[:-1] for folder in _folders_of(f"{path}/"))
            through_links = (link + path[len(target) :] for target in targets for link in links.get(target, ()))
            for spelt in (path, *through_links):
                yield _composed(self._from_top(spelt)), doc, self.top.name, True
                if self.root != self.top:
                    yield _composed(spelt), doc, self.root.name, not os.path.lexists(self.top / spelt)
            # A skill is installed anywhere, in a folder of its name.
            if (home := self._skill_folder(path)) is not None:
                for name in {self._skills[home], (self.root / home).name}:
                    yield _composed(path[len(home) :]), doc, _composed(name), False


def keep_touches(db: Database, preloaded: list[str]) -> None:
    """`cov_touches`: the accesses that brought content, each with its `doc` if it was to one of `cov_files`."""
    db.keep(
        "cov_touches",
        """WITH opened AS (
            SELECT run_id, seq, nfc_normalize(path) AS path, op FROM cov_access WHERE ok
            UNION ALL SELECT run_id, -1, regexp_replace(unnest($preloaded::VARCHAR[]), '^(\\./)+', ''), 'preload'
            FROM cov_runs
        ), placed AS (
            SELECT *, if(path ^@ '/' OR cwd = '', path, cwd || '/' || path) AS whole
            FROM opened JOIN (SELECT run_id, coalesce(cwd, '') AS cwd FROM cov_runs) USING (run_id)
        ), endings AS (
            SELECT cwd, path, array_to_string(parts[cut:], '/') AS tail, parts[cut - 1] AS start
            FROM (
                SELECT *, string_split(whole, '/') AS parts, unnest(range(1, len(parts) + 1)) AS cut
                FROM (SELECT DISTINCT cwd, path, whole FROM placed)
                WHERE split_part(path, '/', -1) IN (SELECT split_part(tail, '/', -1) FROM cov_spellings))
        ), known AS (
            SELECT cwd, path, arg_max(doc, (len(tail), plain, -len(doc), doc)) AS doc,
                bool_or(e.start = s.start) AS by_folder
            FROM endings e JOIN cov_spellings s USING (tail)
            -- With no record of where a run began, a folder and a name are the most that there is to go by.
            WHERE e.start = s.start OR (plain AND (tail = path OR (cwd = '' AND path ^@ '/' AND '/' IN tail)))
            GROUP BY ALL
        )
        SELECT run_id, seq, path, doc, op, by_folder FROM placed LEFT JOIN known USING (cwd, path)""",
        preloaded=preloaded,
    )


def _output_names(db: Database, root: Path) -> set[tuple[str, str]]:
    """Each ingested folder below `root`, with the name of each file that its runs produced."""
    return set(
        db.rows(
            """SELECT DISTINCT location[len($root) + 1:] || '/', split_part(path, '/', -1)
            FROM live.experiment_facts e JOIN live.member_facts m USING (experiment_id)
            JOIN live.artifacts a USING (run_id) WHERE location ^@ $root""",
            root=f"{root}/",
        )
    )


def _folders_of(path: str) -> list[str]:
    """The nearest first, each ending in a slash but the root."""
    return [*(path[: slash.end()] for slash in reversed([*re.finditer("/", path)])), ""]


def _composed(path: str) -> str:
    """macOS may spell an accent apart from its letter, and Linux allows names that are not text."""
    return unicodedata.normalize("NFC", os.fsencode(path).decode(errors="replace"))
