"""What has to happen in the `bentoml` command's own process."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from bentoml._internal.utils.analytics import usage_stats

from handful.core.errors import HandfulError


def turn_off_usage_reports() -> None:
    """Unless the operator has asked for them.

    The command has read the variable by now, and only this private function makes it look again.
    """
    os.environ.setdefault(usage_stats.BENTOML_DO_NOT_TRACK, "true")
    usage_stats.do_not_track.cache_clear()


@contextmanager
def exit_on_error() -> Iterator[None]:
    """One line and status 1, where BentoML would print a traceback."""
    try:
        yield
    except HandfulError as error:
        sys.exit(f"handful: {error}")
