import subprocess
import sys

IMPORT_ALL = """
import importlib, pkgutil, sys, handful.render
for module in pkgutil.iter_modules(handful.render.__path__, "handful.render."):
    importlib.import_module(module.name)
print(*sys.modules)
"""


def test_render_does_not_import_the_result_that_imports_it():
    loaded = subprocess.run([sys.executable, "-c", IMPORT_ALL], capture_output=True, text=True, check=True).stdout
    assert "handful.render.sorting" in loaded.split() and "handful.result" not in loaded.split()
