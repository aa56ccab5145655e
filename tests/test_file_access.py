from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rejudge.ingest.access import file_accesses
from rejudge.ingest.session import Call

MISSING = "No such file or directory"


def call(tool: str, given: Any, output: str | None = "text", agent: str | None = None, **fields: Any) -> Call:
    fields.setdefault("is_error", None if output is None else output.startswith("Exit code"))
    return Call(0, agent, None, None, None, tool, given, output, **fields)


def bash(command: str, output: str | None = "text", **fields: Any) -> Call:
    return call("Bash", {"command": command}, output, **fields)


def rows(*calls: Call, root: str | None = "/p") -> str:
    """`op path` per row, with `!` before one that is not ok."""
    return ", ".join(f"{'' if ok else '!'}{op} {path}" for _, path, op, ok in file_accesses(calls, root))


@pytest.mark.parametrize(
    ("root", "path", "expected"),
    [
        ("/p", "/p/docs/../a.md", "a.md"),
        ("/p/", "./docs//a.md", "docs/a.md"),
        ("/p", "/p", "."),
        ("/p", "/pq/a.md", "/pq/a.md"),
        ("/p", "../../a.md", "/a.md"),
        ("/", "/a.md", "a.md"),
        (None, "./docs/a.md", "docs/a.md"),
        (None, "../a.md", "../a.md"),
        ("C:\\proj", "c:\\Proj\\docs\\a.md", "docs/a.md"),
        ("C:\\proj", "/c/proj/a.md", "a.md"),
        ("C:\\proj", "D:\\a.md", "D:/a.md"),
        ("/private/tmp/p", "/tmp/p/a.md", "a.md"),
        ("/var/p", "/private/var/p/a.md", "a.md"),
        ("/Users/me/p", "~/p/a.md", "a.md"),
        ("/p", "~/a.md", "~/a.md"),
    ],
)
def test_paths(root: str | None, path: str, expected: str) -> None:
    assert rows(call("Read", {"file_path": path}), root=root) == f"read {expected}"


@pytest.mark.parametrize(
    ("made", "expected"),
    [
        (call("Read", {"file_path": "a"}, None), "!read a"),
        (call("Read", {"file_path": "a"}, is_error=True), "!read a"),
        (call("Read", {"file_path": "a"}, "<system-reminder>Warning: the file exists but is shorter"), "!read a"),
        (call("Read", {"file_path": 3}), ""),
        (call("NotebookEdit", {"notebook_path": "a"}), "write a"),
        (call("Edit", {"file_path": "a"}, denied=True), "!write a"),
        (call("Glob", {"pattern": "**/*.md"}), "list ."),
        (call("Glob", {"pattern": "/q/docs/*.md"}), "list /q/docs"),
        (call("Grep", {"path": "docs"}, "docs/a.md"), "list docs"),
        (bash("cd d && cat a > b; ls", denied=True), "!write d/b, !read d/a, !list d"),
        (bash("cat a", None), "!read a"),
        (bash("cat a", "Blocked by a hook", is_error=True), "!read a"),
    ],
)
def test_tools(made: Call, expected: str) -> None:
    assert rows(made) == expected


@pytest.mark.parametrize(
    ("given", "output", "expected"),
    [
        ({}, "a.md:1:x\n/p/d/b-2-c.md:3:y:4:z", "search a.md, search d/b-2-c.md"),
        ({}, "Makefile:x\nmy notes.md:y", "search Makefile, search my notes.md"),
        ({"-C": 1}, "1-2-a.md-3-see b.md:7:x\n1-2-a.md:4:x\n--\nc.md-1-key: y", "search 1-2-a.md, search c.md"),
        ({"-B": 1}, "a.md-key: y\na.md:x", "search a.md"),
        ({"path": "a.md"}, "b.md:3:looks like a prefix", "search a.md"),
        ({"path": "Makefile"}, "3:all: x", "search Makefile"),
        ({"path": "d"}, "No matches found\n\n[Showing results with pagination = limit: 5]", "!search d"),
        ({}, "a.md:1:x\n\n[Showing results with pagination = limit: 1]", "search a.md"),
    ],
)
def test_grep_tool(given: dict[str, Any], output: str, expected: str) -> None:
    assert rows(call("Grep", {"output_mode": "content", **given}, output)) == expected


@pytest.mark.parametrize(
    ("command", "output", "expected"),
    [
        ("cat a 'b c' d\\ e \"é\" a # f", "x", "read a, read b c, read d e, read é"),
        ("head -n 5 a; sed -n -e 1p b; awk -F : '{print}' n=1 c", "x", "read a, read b, read c"),
        ("jq --arg k v . a | sort -k 2", "x", "read a"),
        ("tr a b < c", "x", "read c"),
        ("cd d; git show HEAD:a", "x", "read a"),
        ("sudo env A=1 timeout 5 /bin/bash -lc 'cd d && cat a'; cat b", "x", "read d/a, read b"),
        ('D=d; for f in a {b,c}; do cat "$D/$f"; done', "x", "read d/a, read d/b, read d/c"),
        ('echo "$(cat a)"', "x", "read a"),
        ("cat $X d/*.md; cd $Y; cat a", "x", ""),
        ("head d/*.md", "==> d/a.md <==\nx\n\n==> d/b.md <==\n", "read d/a.md"),
        ("cat a b | head -2", "x\ny", "read a, !read b"),
        # Content that went elsewhere
        ("cat a > b", "", "write b, !read a"),
        ("cat a && cat b >/dev/null", "x", "read a, !read b"),
        ("cat a 2>&1 | cat && cat b 2>&1 | wc -l", "x", "read a, !read b"),
        ("x=$(cat a); date", "x", "!read a"),
        ("cat a", "(Bash completed with no output)", "!read a"),
        # Failures
        ("cat a | head", f"cat: a: {MISSING}", "!read a"),
        ("cat a b", f"Exit code 1\nx\ncat: b: {MISSING}", "read a, !read b"),
        ("cat a && false", "Exit code 1\nx", "read a"),
        ("cat a && cat b; date", f"cat: a: {MISSING}\nx", "!read a, !read b"),
        ("make && cat a", "Exit code 2\nx", "!read a"),
        ("make && cat a", "x", "read a"),
        ("cd d; cat a", f"bash: line 1: cd: d: {MISSING}\nx", "read a"),
        ("date; cat a 2>/dev/null || echo none", "x\nnone", "!read a"),
        ("cat a 2>/dev/null || echo none", "x: none", "read a"),
        ("cat a || cat b", "x", "read a, !read b"),
        ("cat a || cat b", f"cat: a: {MISSING}\nx", "!read a, read b"),
        ("if [ -f a ]; then cat a; else echo no; fi", "no", "!read a"),
        ("for f in a b; do echo = $f; cat $f 2>/dev/null; done", "= a\n= b\nx", "!read a, read b"),
        ("cat a; echo ---; cat b", "---\nk: v\n---\n---\nx", "read a, read b"),
        # Searches
        ("grep -rn -A 3 -e x --include=*.md d", "d/a.md:1:x\nd/a.md-2-e:3:y", "search d/a.md"),
        ("cd d && rg -t md x", "a.md:x", "search d/a.md"),
        ("grep x a b", "b:x", "search b"),
        ("grep x a", "b.md:x", "search a"),
        ("grep x a", "Exit code 1", "!search a"),
        ("grep x a", "Binary file a matches", "!search a"),
        ("grep one a; grep two b", "two", "!search a, search b"),
        ("grep -rh x d", "x", "!search d"),
        ("grep -r x d | cut -d: -f1", "d/a.md", "!search d"),
        ("grep -r x d | wc -l", "3", "!search d"),
        ("grep -rl x d; rg --files e", "d/a.md", "list d, list e"),
        ("grep x d/*.md", "d/a.md:x", "search d/a.md"),
        ("git -C d grep -n x", "a.md:1:x", "search d/a.md"),
        ("cat a | grep x", "x", "search a"),
        ("find d -name '*.md' | xargs grep x", "d/a.md:x", "list d, search d/a.md"),
        ("find . -exec grep -H x {} \\;", "./a.md:x", "list ., search a.md"),
        ("find d -exec grep x {} \\;", "d/a.md:x", "list d, !search d"),
        # Lists and writes
        ("ls; tree -L 2 d; wc -l a; ls e/*.md", "x", "list ., list d, list a, list e"),
        ("ls d 2>/dev/null || echo none", "none", "!list d"),
        ("sed -i '' s/x/y/ a; touch b; cp c d/; mv e f", "", "write a, write b, write d/c, write f"),
        ("cat <<'E' | tee a\ncat b\nE\necho x >> c 2>/dev/null", "cat b", "write a, write c"),
        pytest.param("cat > a <<E\n" + "cat b\n" * 9000 + "E", "", "write a", id="long heredoc"),
    ],
)
def test_shell(command: str, output: str, expected: str) -> None:
    assert rows(bash(command, output)) == expected


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        (bash("cd d", ""), "d/a"),
        (bash("cd d; cd -", ""), "a"),
        (bash("(cd d)", ""), "a"),
        (bash("cd d", f"Exit code 1\ncd: d: {MISSING}"), "a"),
        (bash("cd d", denied=True), "a"),
        (bash("cd d", "", agent="sub"), "a"),
        (bash("cd /q", "Shell cwd was reset to /p"), "a"),
    ],
)
def test_directory_of_the_next_call(first: Call, expected: str) -> None:
    assert rows(first, bash("cat a")) == f"read {expected}"


@pytest.mark.parametrize(
    "piece", ["(", "$(", "cat a|", "cat <<E ", "a=$a$a;", "for f in a b c d; do ", "env ", "bash -c ", "{\U0010ffff"]
)
def test_huge_commands_are_bounded(piece: str) -> None:
    rows(bash("a=x; ls; " + piece * 20_000 + "cat a"))


WORDS = "cat grep head find xargs git show sed cp cd bash env echo for in do done if then fi -c -n -r -e -I -exec --"
SYNTAX = "| && || ; ( ) { } {} $( ` ' \" \\ < > 2>&1 <<E E a= $a * a.md a:1: .. / ~ C: \n \0 \ud800"
TEXT = st.lists(st.sampled_from(f"{WORDS} {SYNTAX} ".split(" ")), max_size=14).map(" ".join)
VALUE = TEXT | st.none() | st.integers() | st.lists(TEXT, max_size=1) | st.just("content")
FIELDS = st.fixed_dictionaries(dict.fromkeys(("command", "file_path", "path", "pattern", "output_mode"), VALUE))


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(FIELDS | VALUE, st.none() | TEXT, st.none() | TEXT, st.booleans())
def test_any_input_gives_well_formed_rows(fields: Any, output: str | None, root: str | None, denied: bool) -> None:
    for tool in ("Bash", "Read", "Grep", "Glob"):
        found = list(file_accesses([call(tool, fields, output, denied=denied)], root))
        assert len({(path, op) for _, path, op, _ in found}) == len(found)
        assert all(path.encode() and "\0" not in path and not (ok and denied) for _, path, _, ok in found)
