"""Small pieces of English that messages share."""

from collections.abc import Iterable


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: Iterable[str], most: int = 3) -> str:
    """The first few names, and how many more there are."""
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def percent(share: float, apart_from: float | None = None) -> str:
    """With as many decimals as it takes not to look like 0, 100 or the figure that it is compared with."""
    others = [other for other in (0, 1, apart_from) if other is not None and abs(other - share) > 1e-9]
    for decimals in range(6):
        exact = apart_from is not None or abs(round(share, decimals + 2) - share) < 1e-9 or decimals
        if exact and all(round(other, decimals + 2) != round(share, decimals + 2) for other in others):
            break
    return f"{share:.{decimals}%}"


def dollars(amount: float) -> str:
    """With a third decimal where cents would hide a difference."""
    return f"${amount:,.{3 if 0 < abs(amount) < 0.0995 else 2}f}"
