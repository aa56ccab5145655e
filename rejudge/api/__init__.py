"""The Python API. Each command of the command line is one method of `Store`."""

from rejudge.api.authoring import Authoring
from rejudge.api.covering import Covering
from rejudge.api.exploring import Exploring
from rejudge.api.mocking import Mocking
from rejudge.api.running import Running
from rejudge.api.summarising import Summarising
from rejudge.api.upkeep import Upkeep


class Store(Running, Mocking, Authoring, Covering, Exploring, Summarising, Upkeep):
    """A handle on a store's folder, which is made at the first write. Each call sees the latest commit."""
