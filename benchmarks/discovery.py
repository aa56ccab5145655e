"""How long `analyze` takes on a repository of 50,000 files, against one bare walk of it. Times are CPU time."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import rejudge

FILES, IGNORED, REPEATS = 50_000, 10_000, 5


def grow(root: Path) -> None:
    """Folders of 20 files, one of which is a doc, with 20 skills and an ignored build."""
    texts = {".gitignore": "build/\n*.log\n", "CLAUDE.md": "See the docs.\n"}
    for number in range(FILES + IGNORED):
        top = "build" if number >= FILES else f"package{number // 2000}"
        name = f"file{number}.py" if number % 20 else "guide.md"
        texts[f"{top}/part{number // 200}/unit{number // 20}/{name}"] = (
            f"# Unit {number}\n\nCall `run_{number}` first.\n"
        )
    for number in range(20):
        texts[f".claude/skills/s{number}/SKILL.md"] = f"Run scripts/go.py, then /s{number + 1}. Write `out/a.md`.\n"
    for path, text in texts.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)


def best(work: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        for name in ("eval.yaml", "eval.md"):
            Path(name).unlink(missing_ok=True)
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    with TemporaryDirectory() as folder:
        grow(Path(folder))
        os.chdir(folder)
        store = rejudge.open()
        walk = best(lambda: sum(len(files) for _, _, files in os.walk(".")))
        print(f"os.walk            {walk:.3f} s")
        for name, work in {
            "analyze --docs": lambda: store.analyze(docs=True, no_llm=True),
            "analyze --skill s0": lambda: store.analyze(skill="s0", no_llm=True),
            "analyze --assess": lambda: store.assess(no_llm=True),
        }.items():
            took = best(work)
            print(f"{name:18} {took:.3f} s, {took / walk:.1f} walks")


if __name__ == "__main__":
    main()
