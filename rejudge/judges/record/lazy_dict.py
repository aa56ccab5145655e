"""A real dict, since judges test for one and serialise it, whose values are made when first asked for."""

from collections.abc import Callable, Mapping
from typing import Any


class LazyDict(dict[str, Any]):
    def __init__(self, ready: Mapping[str, Any], later: Mapping[str, Callable[[Any], Any]]) -> None:
        """`later` makes each value from this dict. `ready` may not be empty, or JSON's encoder would not look."""
        super().__init__(ready)
        self._later = later

    def __missing__(self, key: str) -> Any:
        self[key] = value = self._later[key](self)
        return value

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or key in self._later

    def __bool__(self) -> bool:
        return True

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def names(self) -> list[str]:
        """The keys, with no value made."""
        return list(dict.fromkeys([*super().keys(), *self._later]))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)

    def _fill(self) -> None:
        for key in self._later:
            self[key]
        self._later = {}


def _after_filling(name: str) -> Callable[..., Any]:
    def method(self: LazyDict, *arguments: Any) -> Any:
        self._fill()
        return getattr(dict, name)(self, *arguments)

    return method


_NEED_EVERY_VALUE = "__iter__ __reversed__ __len__ __repr__ __eq__ __ne__ __or__ __ror__ __delitem__"
for _name in f"{_NEED_EVERY_VALUE} keys values items copy pop popitem setdefault".split():
    setattr(LazyDict, _name, _after_filling(_name))
