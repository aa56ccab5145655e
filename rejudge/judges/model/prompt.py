"""Rendering a rubric's template over one run, in a sandbox and from plain data."""

import mimetypes
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from rejudge.digests import digest_of
from rejudge.errors import JudgeError
from rejudge.judges.model import variables
from rejudge.judges.record.outputs import Outputs
from rejudge.llm import Image
from rejudge.schemas.verdict import Answer
from rejudge.wording import some
from rejudge.yaml_file import as_json

if TYPE_CHECKING:
    from jinja2 import Template

MAX_CHARACTERS = 8_000_000
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_NOT_EVIDENCE = ("annotations", "input", "inputs", "case_id", "arm", "trial")


class Prompt(NamedTuple):
    content: tuple[str | Image, ...]
    last_seq: int
    annotations: dict[Any, Any]
    warnings: tuple[str, ...]
    files: dict[str, str] | None = None
    """Those that an agent judge may open."""


class Evidence(str):
    """Text that came from the run. It is fenced where it is printed."""


class _Shown(Mapping[str, Any]):
    """A mapping for a template, with a text of its own when printed whole. Values are made when first used."""

    def __init__(self, names: list[str], value_of: Callable[[str], Any], text: Callable[[], str]) -> None:
        self._names, self._value_of, self._text = names, value_of, text

    def __getitem__(self, name: str) -> Any:
        return self._value_of(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __str__(self) -> str:
        return self._text()


def render(source: str, outputs: Outputs, arguments: dict[str, Any], prepared: dict[str, Any]) -> Prompt | Answer:
    """`prepared` are more variables, which count as evidence. Those that are images are attached."""
    from jinja2 import TemplateError

    used: dict[str, bool] = {}
    undefined: list[str] = []
    images = [value for value in prepared.values() if isinstance(value, Image)]
    texts = {name: value for name, value in prepared.items() if not isinstance(value, Image)}

    def noted(name: str, value: Any) -> Any:
        used[name] = bool(value.strip() if isinstance(value, str) else value not in (None, [], {}))
        if name == "outputs.files" and not images:
            images.extend(_images(outputs))
        return _marked(value)

    try:
        template, wanted = _compiled(source)
        texts |= {name: make(outputs) for name, make in variables.OF_RUN.items() if name in wanted - texts.keys()}
        fixed: dict[str, Any] = {name: make(outputs) for name, make in variables.OF_CASE.items() if name in wanted}
        fixed["arguments"] = arguments
        text = _generate(template, fixed | _context(outputs, texts, noted), undefined)
    except TemplateError as error:
        line = f" (line {number})" if (number := getattr(error, "lineno", None)) else ""
        raise JudgeError(f"its prompt cannot be rendered: {error}{line}") from None
    if not used and not images:  # A rubric that asks for nothing of the run gets what the agent said.
        said = noted("conversation", variables.conversation(outputs))
        text += f"\n\n## What the agent said\n\n{_fenced(said)}" if said else ""
    if not images and (not any(used.values()) or text == _of_an_empty_run(template, fixed, outputs, texts)):
        return Answer("missing", reason=f"the run has nothing for the prompt to show in {', '.join(used)}")
    warnings = [f"{name} is empty for some runs" for name, has_content in used.items() if not has_content]
    warnings += [f"its prompt uses {name}, which is undefined and renders as nothing" for name in undefined]
    return Prompt(
        (text.encode(errors="replace").decode(), *images), outputs.last_seq, outputs["annotations"], tuple(warnings)
    )


def render_with_files(
    source: str, outputs: Outputs, arguments: dict[str, Any], prepared: dict[str, Any], folders: Sequence[str]
) -> Prompt | Answer:
    """With the run's text files: those under `folders`, if any are named."""
    tops = [posixpath.normpath(folder) for folder in folders] or ["."]
    files = {
        path: text
        for path, text in outputs["files"].items()
        if isinstance(text, str) and any(top == "." or f"{path}/".startswith(f"{top}/") for top in tops)
    }
    rendered = render(source, outputs, arguments, prepared | {"staged_files": some(files, 200)})
    # The user never wrote `staged_files`, so no message names it.
    what = f"text files in {some(folders)}" if folders else "text files"
    if isinstance(rendered, Answer):
        return rendered if files else rendered._replace(reason=f"the run has no {what}, and nothing else to show")
    warnings = (f"some runs have no {what}" if one.startswith("staged_files ") else one for one in rendered.warnings)
    return rendered._replace(files=files, warnings=tuple(warnings))


def _context(outputs: Outputs, texts: dict[str, Any], as_evidence: Callable[[str, Any], Any]) -> dict[str, Any]:
    names = [name for name in outputs.names() if name != "case_dir" and not name.endswith("_file")]
    annotations = outputs["annotations"]

    def of_record(name: str) -> Any:
        if name not in names:
            as_evidence(f"outputs.{name}", None)  # Such as the first file of an output folder that stayed empty.
            raise KeyError(name)
        is_evidence = name not in _NOT_EVIDENCE and not name.startswith("annotation_")
        return as_evidence(f"outputs.{name}", outputs[name]) if is_evidence else outputs[name]

    return {
        "outputs": _Shown(names, of_record, lambda: variables.files(of_record("files"), _fenced)),
        "annotations": _Shown(list(annotations), annotations.__getitem__, lambda: variables.annotations(outputs)),
        **{name: as_evidence(name, value) for name, value in texts.items()},
    }


def _of_an_empty_run(
    template: "Template", fixed: dict[str, Any], outputs: Outputs, texts: dict[str, Any]
) -> str | None:
    """A template may pick among the run's files and find none. Its prompt is then the one that any run would get."""

    def emptied(_: str, value: Any) -> Any:
        return next((kind() for kind in (str, list, dict) if isinstance(value, kind)), None)

    try:
        return _generate(template, fixed | _context(outputs, texts, emptied), [])
    except Exception:  # It cannot do without the run's content, so it showed some.
        return None


def _generate(template: "Template", context: dict[str, Any], undefined: list[str]) -> str:
    pieces, length = [], 0
    for piece in template.generate(context, _undefined=undefined):
        pieces.append(piece)
        if (length := length + len(piece)) > MAX_CHARACTERS:
            raise JudgeError(f"its prompt has more than {MAX_CHARACTERS:,} characters, more than any model takes")
    return "".join(pieces)


@cache
def _compiled(source: str) -> tuple["Template", set[str]]:
    from jinja2 import ChainableUndefined, Undefined, meta, pass_context
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    @pass_context
    def printed(context: Mapping[str, Any], value: Any) -> Any:
        if isinstance(value, Undefined):
            if value._undefined_exception is not Undefined()._undefined_exception:
                value._fail_with_undefined_error()  # The sandbox refused it.
            context["_undefined"].append(value._undefined_name)
        return _fenced(value) if isinstance(value, Evidence) else value

    environment = ImmutableSandboxedEnvironment(undefined=ChainableUndefined, finalize=printed)
    environment.filters["tojson"] = lambda value, indent=2: as_json(
        dict(value) if isinstance(value, _Shown) else value, indent=indent
    )
    return environment.from_string(source), meta.find_undeclared_variables(environment.parse(source))


def _marked(value: Any) -> Any:
    if isinstance(value, str):
        return Evidence(value)
    if isinstance(value, dict):
        # A binary file's entry holds a temporary path, which would make each prompt new.
        return {key: _marked(item) for key, item in value.items() if not (key == "path" and "_binary" in value)}
    return [_marked(item) for item in value] if isinstance(value, list) else value


def _fenced(text: str) -> str:
    """The tag is made from the text, so the text cannot close it."""
    if len(text) < 40 and "<" not in text:
        return text
    tag = f"evidence-{digest_of(text.encode(errors='replace'))[:8]}"
    return f"<{tag}>\n{text}\n</{tag}>"


def _images(outputs: Outputs) -> Iterator[Image]:
    for path, content in outputs["files"].items():
        if isinstance(content, dict) and (media_type := mimetypes.guess_type(path)[0]) in _IMAGE_TYPES:
            yield Image(media_type or "", outputs.raw_file(path) or b"")
