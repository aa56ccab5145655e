"""The methods of `Store` that say which docs and skills are used."""

from rejudge.api.core import Core


class Covering(Core):
    pass
