"""The MCP servers that a setup declares or mocks. Nothing here starts one."""

import json
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from rejudge.agents.interface import Server
from rejudge.schemas.work import Setup
from rejudge.suites.plugin_eval.folders import plugin_name, plugin_servers, server_name

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}\"]*))?\}")


def servers_of(setup: Setup, withheld: Collection[str] = ()) -> tuple[Server, ...]:
    """`withheld` are the short names of servers that only other arms declare, and whose mocks this one lacks too."""
    named = {server_name(name): config for name, config in setup.servers.items()}
    declared = {name: (name, _expanded(config, setup)) for name, config in named.items()}
    for plugin in setup.plugins:
        for name, config in plugin_servers(plugin).items():
            full = server_name(f"plugin_{plugin_name(plugin)}_{name}")
            declared[server_name(name)] = full, _expanded(config, setup, CLAUDE_PLUGIN_ROOT=str(plugin))
    mocks: dict[str, list[Path]] = {}
    for folder in (one for base in setup.mocks for one in sorted(base.glob("[!.]*")) if one.is_dir()):
        mocks.setdefault(server_name(folder.name), []).append(folder)
    declared |= {name: (name, None) for name in mocks if name not in declared and name not in withheld}
    return tuple(Server(name, short, config, tuple(mocks.get(short, ()))) for short, (name, config) in declared.items())


def _expanded(config: Any, setup: Setup, **own: str) -> Any:
    """`${X}` and `${X:-default}`, as Claude Code would fill them if it had the caller's variables, and `{docs}`."""

    def value(named: re.Match[str]) -> str:
        found = (os.environ | own).get(named[1], named[2])
        return named[0] if found is None else json.dumps(found)[1:-1]

    text = _VARIABLE.sub(value, json.dumps(config, default=str))
    return json.loads(text.replace("{docs}", json.dumps(str(setup.docs))[1:-1]) if setup.docs else text)
