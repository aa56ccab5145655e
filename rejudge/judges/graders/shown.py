"""What the graders that ask a model show it. Each is named for its type."""

from typing import Any

from rejudge.errors import JudgeError
from rejudge.judges.graders.evidence import created, file_of, grader, missing, text_of
from rejudge.judges.record.outputs import Outputs
from rejudge.llm import Image

_SIGNATURES = {"png": (0, b"\x89PNG"), "jpeg": (0, b"\xff\xd8\xff"), "gif": (0, b"GIF8"), "webp": (8, b"WEBPVP8")}


@grader
def llm(outputs: Outputs, focus: Any, seeded: bool = False, **_: Any) -> dict[str, Any]:
    if isinstance(focus, dict):
        return _file(focus["path"], file_of(outputs, focus["path"]))
    if focus == "files":
        sure, unsure = created(outputs, seeded)
        listed = [*sure, *(f"{path} (may have been there before the run)" for path in unsure)]
        return {"shown": "\n".join(listed) or "(no file changes)"}
    return {"shown": text_of(outputs, focus)[0] or "(no mocked tool calls)" * (focus == "mock_calls")}


@grader
def baseline(outputs: Outputs, baseline_file: str, reference: str | None, **_: Any) -> dict[str, Any]:
    if reference is None:
        raise missing(f"the suite does not have its baseline_file, {baseline_file}")
    return {"shown": text_of(outputs, "trace")[0]}


def _file(path: str, data: bytes) -> dict[str, Any]:
    for kind, (offset, signature) in _SIGNATURES.items():
        if data.startswith(signature, offset):
            return {"shown": "(the attached image)", "image": Image(f"image/{kind}", data)}
    if b"\0" in data:
        raise JudgeError(f"{path} is neither text nor a PNG, JPEG, GIF or WebP image, so no model can be shown it")
    return {"shown": data.decode(errors="replace") or "(an empty file)"}
