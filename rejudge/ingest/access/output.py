"""What a shell call's result says: did it run, what did it complain of, what else did it print."""

import re

from rejudge.ingest.access.programs import PROGRAMS
from rejudge.ingest.session import Call

_MAX_OUTPUT = 200_000
_CWD_RESET = "Shell cwd was reset to "
_NOTICES = ("(Bash completed with no output)", "(No content)", "(no content)", "Command running in background")
_SPEAKERS = {*PROGRAMS, "(eval)", "[bat error]", "fatal", "parse error", "ugrep"}
_SPEAKERS |= {f"{folder}/{name}" for folder in ("/bin", "/usr/bin", "/usr/local/bin") for name in PROGRAMS}
_SPEAKER = re.compile(r"\n([a-z(\[/][a-z)\]/ ]{1,23}+):")
_TROUBLE = re.compile(
    r"no such|no matches|cannot|can't|could not|denied|not permitted|a directory|not found|not exist|not in |not a git"
    r"|invalid|illegal|unknown|unrecognized|unterminated|unmatched|unexpected|error|binary file|warning",
    re.IGNORECASE,
)
_PUNCTUATION = str.maketrans(dict.fromkeys(":'\"`\u2018\u2019", " "))


def without_stub(text: str) -> str:
    """Of an output too large to return, the preview: all that the agent saw."""
    if not text.startswith("<persisted-output>"):
        return text
    preview = text.partition("\nPreview")[2].partition("\n")[2]
    return preview.rpartition("</persisted-output>")[0].removesuffix("...\n")


class Output:
    def __init__(self, call: Call) -> None:
        text = call.output or ""
        self.failed = bool(call.is_error)
        # Any other error came from the harness, before the shell started.
        self.ran = call.output is not None and not call.denied and (not self.failed or text.startswith("Exit code "))
        self.cut_short = text.startswith("<persisted-output>")
        self._complaints = ""
        text = without_stub(text.partition("\n")[2] if self.failed else text)
        if cwd_after_reset(text):
            text = text.rpartition(_CWD_RESET)[0]
        self._text = text[:_MAX_OUTPUT] if self.ran and not text.startswith(_NOTICES) else ""
        self._sorted = False

    @property
    def text(self) -> str:
        """What was printed, less the error messages."""
        if not self._sorted:
            self._set_complaints_aside()
        return self._text

    def complains_of(self, word: str) -> bool:
        if not self._sorted:
            self._set_complaints_aside()
        return bool(self._complaints) and f" {word.translate(_PUNCTUATION).strip()} " in self._complaints

    def _set_complaints_aside(self) -> None:
        self._sorted = True
        text = self._text
        speakers = set(_SPEAKER.findall("\n" + text)) & _SPEAKERS
        if not speakers and "Binary file " not in text:
            return
        kept, complaints = [], []
        for line in text.split("\n"):
            if line.partition(":")[0] in speakers and _TROUBLE.search(line):
                complaints.append(line.partition(":")[2])
            elif not line.startswith(("Binary file ", "Usage: ", "usage: ", "Try '")):
                kept.append(line)
        self._text = "\n".join(kept)
        self._complaints = f" {' '.join(complaints)} ".translate(_PUNCTUATION)


def cwd_after_reset(text: str) -> str | None:
    last_line = text[text.rfind("\n", 0, -1) + 1 :]
    return last_line[len(_CWD_RESET) :].strip() if last_line.startswith(_CWD_RESET) else None
