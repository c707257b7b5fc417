"""handful's contract tests, run on the plug-in: `pytest test_bmaml.py`."""

from pathlib import Path

import pytest

from handful_training.contracts import PIXELS, ExportContract, LearnerContract, small_learner

BACKBONE = {"kind": "bmaml:ParticlesConfig", "particles": 3, "filters": 3, "trunk_blocks": 3}
INNER = {"kind": "bmaml:SteinConfig", "steps": 1}


@pytest.fixture(autouse=True)
def beside_the_plugin(monkeypatch):
    monkeypatch.chdir(Path(__file__).parent)


class TestParticles(LearnerContract, ExportContract):
    @pytest.fixture
    def learner(self):
        return small_learner(PIXELS, backbone=BACKBONE, inner=INNER)


class TestChaser(LearnerContract):
    test_meta_gradients_match_finite_differences = None  # The method holds its leaders fixed.

    @pytest.fixture
    def learner(self):
        return small_learner(PIXELS, backbone=BACKBONE, inner=INNER, objective="bmaml:ChaserConfig")
