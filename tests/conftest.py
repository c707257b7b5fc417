import os
import re
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

import handful
from handful.core.settings import Settings
from handful.core.shared_memory import shared_memory
from handful.images import decoder
from tests import toy

# PyTorch's idle threads spin, which slows every worker severalfold when the tests run side by side.
os.environ["OMP_NUM_THREADS"] = "1"
# No library reports its use, and `datasets` reads local files only.
os.environ |= dict.fromkeys(["HF_HUB_DISABLE_TELEMETRY", "HF_DATASETS_OFFLINE", "FIFTYONE_DO_NOT_TRACK"], "1")
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")


def pytest_itemcollected(item):
    if re.search(r"\[(torchvision|datasets)[]-]|_timm_model_", item.name):
        item.add_marker("other_tools")


def _failed_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"In CI only a GPU's tests may skip. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    is_about_gpus = item.get_closest_marker("cuda") or "a machine without a GPU" in str(report.longrepr)
    return report if is_about_gpus else _failed_if_skipped_in_ci(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failed_if_skipped_in_ci((yield))


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        from handful.onnx.driver import gpu_count

        if not gpu_count():
            pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory):
    """Keep the developer's HANDFUL_* settings, cache and store from the tests, and the processes that they start."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("HANDFUL_")]:
            patch.delenv(name)
        patch.setenv("HANDFUL_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HANDFUL_STORE", str(tmp_path_factory.mktemp("store")))
        yield


@pytest.fixture
def settings():
    return Settings.from_environment()


@pytest.fixture(scope="session")
def toy_models(tmp_path_factory):
    """A folder for HANDFUL_MODELS: the toy as `default`, and a sharper one with the same trunk as `other`."""
    folder = tmp_path_factory.mktemp("models")
    toy.write_bundle(folder / "default")
    toy.write_bundle(folder / "other", sharpness=2.0)
    return folder


@pytest.fixture(scope="session")
def toy_bundle(toy_models):
    return toy_models / "default"


@pytest.fixture(scope="session")
def toy_model(toy_bundle):
    return handful.load(toy_bundle, device="cpu")


@pytest.fixture
def toy_task(tmp_path):
    """Folders `support` and `target`, and the `truth` by target name."""
    folder = tmp_path / "task"
    truth = toy.write_task(folder)
    return SimpleNamespace(support=folder / "support", target=folder / "target", truth=truth)


@pytest.fixture
def decoded(monkeypatch):
    """The names of the images that get decoded for the trunk, with nothing cached in memory at the start."""
    shared_memory.cache_clear()
    names, frame = [], decoder.frame
    monkeypatch.setattr(decoder, "frame", lambda image, *rest: names.append(image.name) or frame(image, *rest))
    return names
