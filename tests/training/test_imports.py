import ast
from pathlib import Path

import handful_training


def test_training_does_not_import_the_sdks_command():
    imported = set()
    for path in Path(handful_training.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                imported |= {".".join((prefix + alias.name).split(".")[:2]) for alias in node.names}
    assert "handful.core" in imported
    assert "handful.cli" not in imported
