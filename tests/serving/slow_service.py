"""The real service, with work whose pace a test sets through files in the folder `CONTROLS`.

An image named `slow...` takes a while, until the file `hurry` exists, and adds a byte to the file `tally`.
One named `crash...` meets a bug. No model loads while the file `hold` exists.
An adaptation to a large support adds a byte to the file `adaptations`, and lasts while the file `adapting` exists.
"""

import os
import time
from pathlib import Path

from handful.bundle import Bundle
from handful.heads.base import Head
from handful.heads.kernel import LARGE_SUPPORT
from handful.inputs import Source
from handful_serving import Handful

__all__ = ["Handful"]

CONTROLS = Path(os.environ["CONTROLS"])
digest, verify, adapt = Source.digest, Bundle.verify, Head.adapt


def slow_digest(source):
    if source.name.startswith("crash"):
        raise RuntimeError("a secret of the server")
    if source.name.startswith("slow") and not (CONTROLS / "hurry").exists():
        with (CONTROLS / "tally").open("a") as tally:
            tally.write(".")
        time.sleep(0.2)
    return digest(source)


def held_verify(bundle):
    is_worker = "PROMETHEUS_MULTIPROC_DIR" in os.environ
    while is_worker and (CONTROLS / "hold").exists():
        time.sleep(0.02)
    verify(bundle)


def held_adapt(head, features, class_numbers, watch):
    if len(features) >= LARGE_SUPPORT:
        with (CONTROLS / "adaptations").open("a") as tally:
            tally.write(".")
        while (CONTROLS / "adapting").exists():
            watch()
            time.sleep(0.02)
    return adapt(head, features, class_numbers, watch)


Source.digest, Bundle.verify, Head.adapt = slow_digest, held_verify, held_adapt
