"""Post each new frame of a folder to a published classifier: python camera.py URL NAME FOLDER"""

import sys
import time
from contextlib import suppress
from pathlib import Path

import handful

url, name, folder = sys.argv[1:]
seen: set[Path] = set()
with handful.Client(url, timeout=10) as client, suppress(KeyboardInterrupt):
    classifier = client.classifier(name)
    while True:
        for frame in sorted(set(Path(folder).glob("*.jpg")) - seen):
            try:
                result = classifier.predict(frame)
            except handful.HandfulError as error:
                print(frame.name, error, file=sys.stderr)
            else:
                answer = f"{result.labels[0]} {result.confidence[0]:.2f}"
                print(frame.name, answer, f"{result.classifier}@{result.classifier_version}", flush=True)
            seen.add(frame)
        time.sleep(0.2)
