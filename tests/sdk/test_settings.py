from pathlib import Path

import pytest

from handful import SettingsError
from handful.core.settings import Settings


def test_variables_are_read_and_an_empty_one_is_unset(monkeypatch):
    monkeypatch.setenv("HANDFUL_MAX_CLASSES", "7")
    monkeypatch.setenv("HANDFUL_MAX_PIXELS", "")
    monkeypatch.setenv("HANDFUL_CACHE", "~/elsewhere")
    settings = Settings.from_environment()
    assert (settings.max_classes, settings.max_pixels, settings.cache) == (7, 120_000_000, Path.home() / "elsewhere")


@pytest.mark.parametrize("value", ["many", "0", "1.5"])
def test_a_bad_value_is_named(monkeypatch, value):
    monkeypatch.setenv("HANDFUL_THREADS", value)
    with pytest.raises(SettingsError, match=f"^HANDFUL_THREADS={value} cannot be used"):
        Settings.from_environment()
