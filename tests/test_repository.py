import random
import subprocess

import pytest

from rejudge import RejudgeError
from rejudge.suites.repository import Skill, walk


def lay_out(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    return root


def test_docs_entry_points_and_skills(tmp_path):
    docs = ["AGENTS.md", "README.MD", "a/CLAUDE.md", "docs/a.rst", "docs/b.adoc", "docs/c.mdx", "docs/d.txt"]
    others = ["CMakeLists.txt", "docs/requirements.txt", "main.py", "env/pyvenv.cfg", "env/lib/README.md"]
    skills = {
        "s/one/SKILL.md": '\ufeff---\r\ndescription: Use when: asked\r\nname: "first"\r\n---\r\n',
        "s/two/SKILL.md": "---\ndescription: x\n---\nname: not-this\n",
    }
    copies = {"node_modules/x/README.md": "", "trees/w/.git": "gitdir: /r/.git/worktrees/w", "trees/w/README.md": ""}
    lay_out(tmp_path, dict.fromkeys(docs + others, "") | skills | copies)
    (tmp_path / "CLAUDE.md").symlink_to("AGENTS.md")
    (tmp_path / "docs/loop").symlink_to("../docs")
    (tmp_path / "outside").symlink_to(tmp_path.parent)
    found = walk(tmp_path)
    assert found.docs == sorted([*docs, *skills])
    assert found.under("a/", "s/two/") == ["a/CLAUDE.md", "s/two/SKILL.md"]
    assert found.entry_points == ["AGENTS.md", "a/CLAUDE.md"]
    assert found.skills == [Skill("first", "s/one/SKILL.md"), Skill("two", "s/two/SKILL.md")]
    assert found.links == {"CLAUDE.md": "AGENTS.md", "docs/loop": "docs"}


def test_a_folder_obeys_the_rules_above_it_unless_it_is_ignored_itself(tmp_path):
    files = {".git/info/exclude": "mine.md", ".gitignore": "/docs/old.md\nbuild/\n[\n\\"}
    lay_out(tmp_path, files | dict.fromkeys(["docs/old.md", "docs/new.md", "docs/mine.md", "build/site/a.md"], ""))
    assert (walk(tmp_path / "docs").prefix, walk(tmp_path / "docs").docs) == ("docs/", ["new.md"])
    assert walk(tmp_path / "build").docs == ["site/a.md"]
    with pytest.raises(RejudgeError, match="is not a folder"):
        walk(tmp_path / "docs/new.md")


def test_it_ignores_what_git_ignores(tmp_path):
    names, endings = ["a", "b", "c"], ["x.md", "y.md", "z.py"]
    pieces = [*names, *endings, "*", "*.md", "**", "[ab]", "?.py"]
    chance = random.Random(1)

    def rule():
        body = "/".join(chance.choices(pieces, k=chance.choice([1, 1, 2, 3])))
        return chance.choice(["", "", "!"]) + chance.choice(["", "", "/"]) + body + chance.choice(["", "", "/"])

    folders = ["", *(f"{a}/" for a in names), *(f"{a}/{b}/" for a in names[:2] for b in names[:2])]
    lay_out(tmp_path, {folder + name: "" for folder in folders for name in endings})
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    for _ in range(40):
        rules = {f"{folder}.gitignore": "\n".join(rule() for _ in range(4)) for folder in ("", "a/")}
        lay_out(tmp_path, rules)
        listing = ["git", "ls-files", "--others", "--exclude-per-directory=.gitignore"]
        assert walk(tmp_path).files == sorted(subprocess.check_output(listing, cwd=tmp_path, text=True).split()), rules
