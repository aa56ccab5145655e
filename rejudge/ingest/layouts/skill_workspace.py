from collections.abc import Sequence

from rejudge.ingest.found import FoundExperiment
from rejudge.ingest.layouts.tree import Tree


def claim(tree: Tree, given: Sequence[Tree]) -> FoundExperiment | None:
    return None
