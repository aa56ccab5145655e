"""`rejudge ui` and headless Chromium, together in a network namespace that has only loopback."""

import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tests.offline import NAMESPACE, PATH, no_namespace

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
BUSY = ".marimo-output-stale, .marimo-output-loading, marimo-progress"


def lacking():
    """What keeps the browser tests from running here, if anything."""
    absent = [name for name in ("chromium", "nsenter") if not shutil.which(name)]
    return f"{absent[0]} is not installed" if absent else no_namespace()


class Offline:
    def __init__(self, stack, home):
        from playwright.sync_api import sync_playwright

        self._stack, self._home = stack, home
        holder = self._start([*NAMESPACE, "sh", "-c", "echo up && exec cat"], env={"PATH": PATH})
        assert holder.stdout.readline() == "up\n"
        self.inside = ["nsenter", "-t", str(holder.pid), "-U", "-n", "--preserve-credentials"]
        launcher = home / "chromium"
        launcher.write_text(f'#!/bin/sh\nexec {shlex.join([*self.inside, shutil.which("chromium")])} "$@"\n')
        launcher.chmod(0o700)
        self.browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=launcher, args=FLAGS)
        stack.callback(self.browser.close)

    def _start(self, command, **options):
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def python(self, *arguments, cwd, **variables):
        """Starts it inside, with a scrubbed environment."""
        scrubbed = {"PATH": PATH, "HOME": str(self._home), "PYTHONUNBUFFERED": "1", **variables}
        return self._start([*self.inside, sys.executable, *map(str, arguments)], cwd=cwd, env=scrubbed)

    def ui(self, project, *options, **variables):
        """Gives its address."""
        server = self.python("-m", "rejudge", "ui", "--no-browser", *options, cwd=project, **variables)
        return next(line[line.index("http") :].strip() for line in server.stdout if "token=" in line)

    def tab(self, address=None, **options):
        context = self.browser.new_context(**{"viewport": {"width": 1200, "height": 900}} | options)
        self._stack.callback(context.close)
        return Tab(context, address)


class Tab:
    """Notes every console error, dialog and request to another host in `faults`."""

    def __init__(self, context, address):
        self.page = page = context.new_page()
        self.faults = []
        page.set_default_timeout(60_000)
        page.on("console", lambda line: line.type == "error" and self.faults.append(f"{line.text} {line.location}"))
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("dialog", lambda dialog: self.faults.append(f"dialog: {dialog.message}") or dialog.dismiss())
        page.on("request", self._check)
        if address:
            self.root = "http://" + urlsplit(address).netloc
            page.goto(address, wait_until="commit")

    def _check(self, request):
        if urlsplit(request.url).hostname not in (None, "127.0.0.1", "localhost"):
            self.faults.append(f"request: {request.url}")

    def open(self, path, until):
        self.page.goto(f"{self.root}/{path}", wait_until="commit")
        return self.see(until)

    def see(self, text):
        """Waits for this text and for every cell, and gives all the page's text."""
        self.page.get_by_text(text).filter(visible=True).first.wait_for()
        self.page.wait_for_function("busy => !document.querySelector(busy)", arg=BUSY)
        shown = self.page.inner_text("body")
        assert "internal error" not in shown.lower(), shown
        return shown

    def everything(self):
        """The text, markup and tags of our part of the page, folded parts and controls included."""
        return self.page.evaluate(
            """() => {
                const ours = [...document.querySelectorAll('.rj')];
                const shadows = [...document.querySelectorAll('.rj *')].map(one => one.shadowRoot?.innerHTML ?? '');
                return [
                    ours.map(one => one.textContent).join(),
                    location.href + document.body.innerHTML + shadows.join(),
                    [...document.querySelectorAll('.rj *')].map(one => one.localName)];
            }"""
        )

    def choose(self, field, label):
        self.page.locator(f'[data-field="{field}"] select').select_option(label=label)


@contextmanager
def offline(home: Path):
    with ExitStack() as stack:
        yield Offline(stack, home)
