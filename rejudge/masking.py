"""Making text safe to leave the store: secrets masked by kind, and control characters written out."""

import os
import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

_NAMES = r"api[_-]?key|access[_-]?key|secret(?:[_-]?key)?|token|passw(?:or)?d"
# Each pattern has a hint: lower-case words of which a match holds one. Most texts then need no regex at all.
# A group named `secret` narrows what is masked. Repeats are bounded, so time is linear in the text.
_KINDS: tuple[tuple[str, tuple[str, ...], str], ...] = (
    (
        "private-key",
        ("private key",),
        r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?s:(?:(?!-----(?:END|BEGIN) ).){0,20000})"
        r"(?:-----END [A-Z ]{0,40}-----)?",
    ),
    ("anthropic-key", ("sk-ant-",), r"sk-ant-[\w-]{8,}"),
    ("openai-key", ("sk-",), r"(?:(?<![A-Za-z0-9-])|(?<=\\[nrt]))sk-(?=[\w-]{0,200}[\dA-Z])[\w-]{20,}"),
    ("github-token", ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"), r"(?:gh[pousr]|github_pat)_\w{20,}"),
    ("gitlab-token", ("glpat-",), r"glpat-[\w-]{16,}"),
    ("aws-key-id", ("akia", "asia"), r"(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
    ("google-key", ("aiza", "ya29."), r"AIza[\w-]{30,}|ya29\.[\w-]{20,}"),
    ("slack-token", ("xox", "hooks.slack"), r"xox[abeprs]-[\w-]{10,}|hooks\.slack\.com/services/[\w/]{20,}"),
    ("stripe-key", ("_live_", "_test_"), r"\b[sr]k_(?:live|test)_[A-Za-z0-9]{16,}"),
    ("huggingface-token", ("hf_",), r"\bhf_[A-Za-z0-9]{30,}"),
    ("npm-token", ("npm_",), r"\bnpm_[A-Za-z0-9]{36}"),
    ("pypi-token", ("pypi-ag",), r"pypi-Ag[\w-]{40,}"),
    ("jwt", ("eyj",), r"eyJ[\w-]{8,500}\.eyJ[\w-]{8,8000}\.[\w-]{8,}"),
    ("authorization", ("bearer ",), r"(?i:bearer) (?P<secret>(?=[\w.~+/-]{0,200}\d)[\w.~+/-]{16,}=*)"),
    ("authorization", ("basic ",), r"(?i:authorization\W{1,6}basic) (?P<secret>[A-Za-z0-9+/]{8,}=*)"),
    ("url-password", ("://",), r"://[^\s/:@]{0,100}:(?P<secret>[^\s/@\"'\[]{3,200})@"),
    (
        "secret",
        ("key", "secret", "token", "passw"),
        rf"(?i:{_NAMES})"
        r"(?:\\?[\"'])?[ \t]{0,40}[:=][ \t]{0,40}(?:\\?[\"'])?"
        r"(?P<secret>(?=[\w+/.!@#%^*$&~?-]{0,200}\d)"
        r"(?=[\w+/.!@#%^*$&~?-]{0,200}[A-Za-z])[\w+/.!@#%^*$&~?-]{12,}=*)",
    ),
)
_SECRET_VARIABLE = re.compile(r"(?:^|_)(?:KEY|TOKEN|SECRET|PASSWORD)$")
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_compiled = cache(re.compile)


@cache
def holds_secret(variable: str) -> bool:
    return _SECRET_VARIABLE.search(variable) is not None


def masker() -> Callable[[str], str]:
    """Masks known key shapes, and the values of this process's own secret variables."""
    own = {value: name for name in os.environ if holds_secret(name) and len(value := os.environ[name]) >= 12}

    def mask(text: str) -> str:
        if len(text) < 12:
            return text
        lower = text.lower()
        for kind, hints, pattern in _KINDS:
            if any(hint in lower for hint in hints):
                text = _compiled(pattern).sub(_replacement(kind), text)
        for value, name in own.items():
            text = text.replace(value, f"[masked:{name}]")
        return text

    return mask


def masked(value: Any) -> Any:
    """`value` with every string in it masked."""
    mask = masker()

    def walk(part: Any) -> Any:
        if isinstance(part, str):
            return mask(part)
        if isinstance(part, dict):
            return {walk(key): named(key, item) for key, item in part.items()}
        return [walk(item) for item in part] if isinstance(part, list | tuple) else part

    def named(key: Any, item: Any) -> Any:
        """A password is known only by the name before it."""
        if isinstance(item, str) and isinstance(key, str) and (name := _secret_name(key)):
            return mask(f"{name}={item}").partition("=")[2]
        return walk(item)

    return walk(value)


@lru_cache(maxsize=1000)
def _secret_name(key: str) -> str | None:
    return match[0] if (match := re.search(rf"(?i:{_NAMES}|authorization)\Z", key)) else None


def inert(text: str) -> str:
    """Control characters written out, so that they are seen rather than obeyed."""
    return CONTROL.sub(lambda match: repr(match[0])[1:-1], text.replace("\r\n", "\n"))


@cache
def _replacement(kind: str) -> Callable[[re.Match[str]], str]:
    def replace(match: re.Match[str]) -> str:
        start, end = match.span("secret" if match.re.groupindex else 0)
        return f"{match.string[match.start() : start]}[masked:{kind}]{match.string[end : match.end()]}"

    return replace
