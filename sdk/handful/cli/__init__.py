"""The `handful` command."""

import gc
import sys


def main() -> None:
    # Imports make many objects and no garbage. Not searching them, now or at exit, saves a sixth of the start.
    gc.disable()
    try:
        from handful.cli.app import app
        from handful.core.terminal import run
    except KeyboardInterrupt:  # The imports take long enough to be interrupted.
        sys.exit(130)
    gc.freeze()
    gc.enable()
    run(app)
