"""Which model a judge gets, and which provider serves it."""

import os
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Literal

from rejudge.llm import claude_code

ALIASES = {"haiku": "claude-haiku-5-5", "sonnet": "claude-sonnet-5-6", "opus": "claude-opus-5-6"}
_WAYS_IN = "ANTHROPIC_API_KEY, CLAUDE_CODE_OAUTH_TOKEN (from `claude setup-token`), or EVAL_BASE_URL and EVAL_MODEL"
OPENAI_URL = "https://api.openai.com/v1"


@dataclass(frozen=True)
class Route:
    provider: Literal["anthropic", "bedrock", "vertex", "openai", "claude-code"]
    model: str
    """As the provider names it."""
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    auth_token: str | None = field(default=None, repr=False)
    problem: str | None = None
    """Why no call can be made."""


def resolve_model(wanted: str | None) -> str:
    """Part of a judge's version, so it never depends on whether a key is set."""
    env = os.environ
    model = wanted or env.get("EVAL_JUDGE_MODEL") or env.get("EVAL_MODEL") or "sonnet"
    if wanted and _is_claude(wanted) and env.get("EVAL_BASE_URL") and env.get("EVAL_MODEL"):
        model = env["EVAL_MODEL"]
    return ALIASES.get(model.lower(), model)


def route_of(model: str) -> Route:
    base_url = _variable("EVAL_BASE_URL")
    if base_url or not _is_claude(model):
        return _openai_route(model, base_url)
    if (_variable("CLAUDE_CODE_USE_BEDROCK") or "0").lower() not in ("0", "false", "no", "off"):
        problem = None if _variable("AWS_BEARER_TOKEN_BEDROCK") else _missing_extra("bedrock", "boto3")
        return Route("bedrock", _bedrock_id(model), problem=problem)
    if _variable("ANTHROPIC_VERTEX_PROJECT_ID"):
        has_token = "authorization:" in os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").lower()
        return Route("vertex", model, problem=None if has_token else _missing_extra("vertex", "google.auth"))
    key, token = _variable("ANTHROPIC_API_KEY"), _variable("ANTHROPIC_AUTH_TOKEN")
    if not (key or token) and _variable("CLAUDE_CODE_OAUTH_TOKEN"):
        absent = f"CLAUDE_CODE_OAUTH_TOKEN needs Claude Code: {claude_code.INSTALL}"
        return Route("claude-code", model, problem=None if claude_code.program() else absent)
    problem = None if key or token else f"no key for {model}: set {_WAYS_IN}"
    base_url = _variable("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
    return Route("anthropic", model, base_url, key, None if key else token, problem)


def _openai_route(model: str, base_url: str | None) -> Route:
    key = _variable("EVAL_API_KEY") or _variable("OPENAI_API_KEY")
    if base_url and not base_url.lower().startswith(("http://", "https://")):
        return Route("openai", model, problem="EVAL_BASE_URL must start with http:// or https://")
    if not base_url and (not key or key.startswith("sk-ant-")):
        problem = f"no key for {model}: set EVAL_API_KEY to an OpenAI key, or EVAL_BASE_URL to the model's server"
        return Route("openai", model, OPENAI_URL, problem=problem)
    return Route("openai", model, (base_url or OPENAI_URL).removesuffix("/"), key)


def _is_claude(model: str) -> bool:
    return model.lower() in ALIASES or "claude" in model.lower() or model.startswith("arn:aws")


def _bedrock_id(model: str) -> str:
    """Bedrock takes an inference profile, whose prefix decides where the data may go."""
    if not model.startswith("claude"):
        return model
    area = (_variable("AWS_REGION") or _variable("AWS_DEFAULT_REGION") or "").partition("-")[0]
    return f"{area if area in ('us', 'eu') else 'global'}.anthropic.{model}"


def _missing_extra(extra: str, module: str) -> str | None:
    if find_spec(module.partition(".")[0]) and find_spec(module):
        return None
    return f"{extra.title()} needs more packages: pip install 'rejudge[{extra}]'"


def _variable(name: str) -> str | None:
    """CI sets an absent secret to the empty string, and a pasted one often ends in a newline."""
    return os.environ.get(name, "").strip() or None
