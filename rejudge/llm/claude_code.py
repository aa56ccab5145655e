"""Starting the Claude Code CLI with the user's sign-in, and with nothing else of theirs."""

import os
import shutil
from pathlib import Path

INSTALL = "install it with `npm install -g @anthropic-ai/claude-code`, or set REJUDGE_CLAUDE to its path"
_SYSTEM = ("PATH", "LANG", "LC_ALL", "TZ", "SHELL", "USER", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy")
_SIGN_IN = ("CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL")
_CALLS = ("ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_MAX_RETRIES")


def program() -> str | None:
    found = shutil.which(os.environ.get("REJUDGE_CLAUDE") or "claude")
    return found and os.path.abspath(found)


def environment(home: Path) -> dict[str, str]:
    """`home` is a throwaway folder. Settings, memory and plugins are all found through the variables set here."""
    own = {"HOME": home, "CLAUDE_CONFIG_DIR": home / ".claude", "TMPDIR": home / "tmp"}
    for folder in own.values():
        folder.mkdir(parents=True, exist_ok=True)
    kept = {name: value for name in (*_SYSTEM, *_PROXIES, *_SIGN_IN, *_CALLS) if (value := os.environ.get(name))}
    return (
        kept | {name: str(folder) for name, folder in own.items()} | {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    )
