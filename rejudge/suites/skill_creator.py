from pathlib import Path


def find(path: Path) -> list[Path]:
    return []
