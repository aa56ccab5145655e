"""A folder of cases, each a subfolder with input.yaml (what the agent sees) and annotations.yaml (the key)."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct

from rejudge.digests import digest_of, id_of
from rejudge.errors import RejudgeError
from rejudge.schemas.suite import Case, CaseSource
from rejudge.suites.read_ahead import ReadAhead
from rejudge.yaml_file import as_json, parse_yaml

CASE_FILES = _INPUT, _ANNOTATIONS, _ANSWERS = "input.yaml", "annotations.yaml", "answers.yaml"
_PIECE = 1 << 16
_REVISION = 1
"""Part of each fingerprint. Raise it when the same files would load as a different case."""


class Dataset(Struct, frozen=True):
    folder: Path
    workspace_files: tuple[str, ...]
    templates: str
    """The text of the suite's prompts. An `expected_` field that they use is input, and no key."""

    def cases(self) -> Mapping[str, CaseSource]:
        settings = id_of(_REVISION, self.workspace_files, self.templates).encode()
        return ReadAhead([entry.name for entry in self.entries()], partial(self._source, settings))

    def _source(self, settings: bytes, case: str) -> CaseSource:
        names = os.listdir(folder := f"{self.folder}/{case}")
        input = _read(f"{folder}/{_INPUT}") if _INPUT in names else b""
        key = _read(f"{folder}/{_ANNOTATIONS}") if _ANNOTATIONS in names else b""
        self_contained = set(names) <= {_INPUT, _ANNOTATIONS} and b"../" not in key + input
        fingerprint = digest_of(b"%s%d:%s%s" % (settings, len(input), input, key)) if self_contained else None
        load = partial(self._load, folder, names, input, key)
        return CaseSource(fingerprint, load, bool(key.strip()) or b"expected_" in input)

    def entries(self) -> list[os.DirEntry[str]]:
        folders = (one for one in os.scandir(self.folder) if one.is_dir() and not one.name.startswith((".", "__")))
        return sorted(folders, key=lambda entry: entry.name)

    def given(self, case: Path) -> tuple[Any, dict[str, Path | bytes]]:
        """The input and the files that the agent may see: a key that was put in input.yaml is taken out."""
        files: dict[str, Path | bytes] = {name: case / name for name in (_INPUT, _ANSWERS) if (case / name).is_file()}
        input = parse_yaml((case / _INPUT).read_bytes(), str(case / _INPUT)) if _INPUT in files else None
        if self._keys_in(input):
            input = self._seen(input)
            files[_INPUT] = yaml.safe_dump(input, allow_unicode=True, sort_keys=False).encode()
        return input, files

    def hash_input(self, data: bytes, name: str = _INPUT) -> tuple[Any, str]:
        input = parse_yaml(data, name)
        return input, id_of(as_json(self._seen(input), sort_keys=True))

    def _seen(self, input: Any) -> Any:
        keys = self._keys_in(input)
        return {field: value for field, value in input.items() if field not in keys} if keys else input

    def _keys_in(self, input: Any) -> dict[str, Any]:
        fields = input.items() if isinstance(input, dict) else ()
        return {
            name: value for name, value in fields if str(name).startswith("expected_") and name not in self.templates
        }

    def _load(self, folder: str, names: list[str], input_bytes: bytes, key_bytes: bytes) -> Case:
        if misnamed := next((name for name in names if _is_misnamed(name) and _ANNOTATIONS not in names), None):
            raise RejudgeError(f"{folder}/{misnamed}: judges would never see this key. Rename it {_ANNOTATIONS}.")
        input, input_hash = self.hash_input(input_bytes, f"{folder}/{_INPUT}")
        annotations = parse_yaml(key_bytes, f"{folder}/{_ANNOTATIONS}")
        if not isinstance(annotations, dict | None):
            raise RejudgeError(f"{folder}/{_ANNOTATIONS}:1: it should hold `key: value` lines, such as `category: x`.")
        misplaced = {name: value for name, value in self._keys_in(input).items() if name not in (annotations or {})}
        annotations = (annotations or {}) | misplaced
        has_more = len(names) > (_INPUT in names) + (_ANNOTATIONS in names) or b"../" in key_bytes
        return Case(
            input,
            input_hash,
            id_of(input_hash, self._workspace(Path(folder)) if has_more else []),
            annotations,
            self._key_files(Path(folder), annotations) if has_more else {},
            digest_of(input_bytes),
            tuple(misplaced),
        )

    def _workspace(self, folder: Path) -> list[tuple[str, str]]:
        given = (folder / name for name in (_ANSWERS, *self.workspace_files))
        files = (file for path in given for file in (path, *path.rglob("*")) if file.is_file())
        return sorted((os.path.relpath(f, folder), digest_of(f.read_bytes())) for f in files if f.name != ".DS_Store")

    def _key_files(self, folder: Path, annotations: dict[Any, Any]) -> dict[str, str]:
        texts = {}
        for name, value in annotations.items():
            if isinstance(value, str) and os.path.isfile(path := os.path.join(folder, value)):
                file = Path(path).resolve()
                if file.is_relative_to(self.folder.resolve()):
                    texts[str(name)] = file.read_text("utf-8-sig", "replace")
        return texts


def _is_misnamed(name: str) -> bool:
    return name.lower() in ("annotations.yml", "annotation.yaml", _ANNOTATIONS)


def _read(path: str) -> bytes:
    """Without a file object, which for a small file costs as much as the reading."""
    file = os.open(path, os.O_RDONLY)
    try:
        data = os.read(file, _PIECE)
        return data if len(data) < _PIECE else data + b"".join(iter(partial(os.read, file, _PIECE), b""))
    finally:
        os.close(file)
