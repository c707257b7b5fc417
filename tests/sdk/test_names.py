import ast
from collections import Counter
from pathlib import Path

import handful


def type_names(path):
    for node in ast.parse(path.read_text(encoding="utf-8")).body:
        if isinstance(node, ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.AnnAssign) and ast.unparse(node.annotation) == "TypeAlias":
            yield node.target.id


def test_no_two_types_share_a_name():
    uses = Counter(name for path in Path(handful.__file__).parent.rglob("*.py") for name in type_names(path))
    assert uses["Result"] == 1
    assert [name for name, count in uses.items() if count > 1] == []
