# Debian's Chromium for the notebooks' browser tests, and `ip` to bring up loopback in their network namespace.
if ! command -v chromium >/dev/null || ! command -v ip >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium iproute2 >/dev/null
fi
