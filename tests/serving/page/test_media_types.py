import json
import subprocess
import sys

TYPES = {
    "/playground": "text/html",
    "/static/docs.js": "text/javascript",
    "/static/page.css": "text/css",
    "/static/icon.svg": "image/svg+xml",
    "/static_content/swagger-ui-bundle.js": "text/javascript",
    "/static_content/swagger-ui.css": "text/css",
}
WITH_A_WRONG_REGISTRY = """
import json, mimetypes, sys
for suffix in (".html", ".js", ".css", ".svg"):
    mimetypes.add_type("text/plain", suffix)
from starlette.testclient import TestClient
from handful_serving import Handful
client = TestClient(Handful.to_asgi())
print(json.dumps({path: client.get(path).headers["Content-Type"].partition(";")[0] for path in sys.argv[1:]}))
"""


def test_files_have_their_media_types_whatever_the_system_says(tmp_path, monkeypatch):
    monkeypatch.setenv("BENTOML_HOME", str(tmp_path))
    done = subprocess.run([sys.executable, "-c", WITH_A_WRONG_REGISTRY, *TYPES], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == TYPES
