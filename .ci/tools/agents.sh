# The Claude Code and Codex CLIs that the runner's tests drive, and `ip` for their loopback-only network namespace.
if ! command -v npm >/dev/null || ! command -v ip >/dev/null || ! command -v git >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends npm iproute2 git >/dev/null
fi
if [ ! -x .venv/agents/node_modules/.bin/codex ]; then
    npm install --silent --no-audit --no-fund --prefix .venv/agents @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4
fi
