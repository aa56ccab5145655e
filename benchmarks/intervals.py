"""How well the intervals hold, over the whole grid of which the tests run a part. See docs/statistics.md."""

import sys
from itertools import product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.interval_simulation import settings

found = [one for size in product((3, 5, 7, 20, 100), (1, 2, 3, 5)) for one in settings(*size, repeats=4000)]
for name, worst in (("score", min), ("delta", min), ("false_alarms", max)):
    setting = worst(found, key=lambda one, name=name: one[name])
    print(f"{name:<14}{setting[name]:.1%} at worst of {len(found)} settings, in {setting['setting']}")
widths = [width for one in found if one["setting"][:2] == (7, 3) for width in one["widths"]]
print(f"Δ's mean width at 7 cases × 3 trials: {min(widths):.2f} to {max(widths):.2f}")
