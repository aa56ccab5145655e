"""Skills: their descriptions are always in view, and the Skill tool loads one's text."""

from pathlib import Path

from rejudge.agents.builtin.tool import Tool, ToolError
from rejudge.errors import RejudgeError, suggest
from rejudge.schemas.work import Setup
from rejudge.suites.plugin_eval.folders import plugin_name
from rejudge.suites.repository import skill_name
from rejudge.yaml_file import parse_yaml, split_frontmatter


class Skills:
    def __init__(self, setup: Setup, workspace: Path) -> None:
        own = [*sorted(workspace.glob(".claude/skills/*/")), *setup.skills]
        folders = {folder.name: folder for folder in own}
        for plugin in setup.plugins:
            folders |= {f"{plugin_name(plugin)}:{one.name}": one for one in sorted(plugin.glob("skills/*/"))}
        self._folders = {name: folder for name, folder in folders.items() if (folder / "SKILL.md").is_file()}
        self.readable = (*setup.skills, *setup.plugins)

    @property
    def listing(self) -> str:
        lines = (f"- {name}: {_description(folder)}" for name, folder in self._folders.items())
        return "\n".join(["## Skills\n\nWhen one fits the task, load it with the Skill tool first.\n", *lines])

    def tools(self) -> list[Tool]:
        return [Tool.of("Skill", self.text)] if self._folders else []

    def text(self, skill: str, args: str = "") -> str:
        """Load a skill's instructions, by its name."""
        folder = next((one for name, one in self._folders.items() if skill.lstrip("/") in _names(name, one)), None)
        if folder is None:
            raise ToolError(f"Unknown skill: {skill}. {suggest(skill, self._folders)}")
        body = _parts(folder)[1].replace("${CLAUDE_SKILL_DIR}", str(folder))
        body = body.replace("${CLAUDE_PLUGIN_ROOT}", str(folder.parent.parent))
        if args and "$ARGUMENTS" not in body:
            body += "\n\nARGUMENTS: $ARGUMENTS"
        return f"Base directory for this skill: {folder}\n\n{body.replace('$ARGUMENTS', args)}"


def _names(listed: str, folder: Path) -> set[str]:
    """Its folder's and its frontmatter's, with and without its plugin's."""
    own = (folder.name, skill_name(folder / "SKILL.md"))
    return {prefix + name for prefix in ("", listed.removesuffix(folder.name)) for name in own}


def _parts(folder: Path) -> tuple[str, str]:
    return split_frontmatter((folder / "SKILL.md").read_text("utf-8-sig", "replace"))


def _description(folder: Path) -> str:
    """Real skills often have a colon in it, which is not YAML. The model can read the frontmatter as it stands."""
    head = _parts(folder)[0]
    try:
        return str(parse_yaml(head, "SKILL.md")["description"]).strip()
    except (RejudgeError, LookupError, TypeError):
        return " ".join(head.removeprefix("---").split())
