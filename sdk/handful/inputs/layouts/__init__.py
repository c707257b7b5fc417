"""Data sets as people have them. Each layout is a file with one function, listed in `registry.py`."""

from handful.inputs.layouts.data_set import DataSet, Entry
from handful.inputs.layouts.examples import support_pairs
from handful.inputs.layouts.registry import find_classes, list_classes, read_entries, read_listing

__all__ = ["DataSet", "Entry", "find_classes", "list_classes", "read_entries", "read_listing", "support_pairs"]
