import pytest
import torch

from handful.core.errors import SettingsError
from handful_training.recipes.config import TrainConfig, load_config, validate_config
from handful_training.recipes.files import shipped_names
from tests.training import tiny


def test_later_files_and_overrides_win_key_by_key(tiny_config, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/long.toml").write_text("train = { epochs = 9, seed = 4 }")
    (tmp_path / "mine.toml").write_text(f"extends = ['{tiny_config}', 'parts/long']\ntrain.seed = 5")
    config = load_config(tmp_path / "mine.toml", ["train.clip_norm = 2", "method=my method", "data.sets=['a', 'b']"])
    train = config.train
    assert (train.epochs, train.seed, train.clip_norm, train.updates_per_epoch) == (9, 5, 2, 2)
    assert (config.method, config.data.sets) == ("my method", ["a", "b"])


def test_another_kind_starts_its_table_afresh_and_an_empty_value_removes_a_key(tiny_config):
    config = load_config(tiny_config, ["tasks.kind=any-shape", "train.final_learning_rate=", "critic="])
    assert (config.tasks.max_ways, config.train.final_learning_rate, config.critic.kind) == (20, None, "none")


def test_a_kind_alone_stands_for_its_table(tiny_config, tmp_path):
    (tmp_path / "alone.toml").write_text(f"extends = '{tiny_config}'\ninner = 'none'\nobjective = 'open-set'")
    (tmp_path / "table.toml").write_text(f"extends = '{tiny_config}'\nobjective = 'open-set'\n[inner]\nkind = 'none'")
    assert load_config(tmp_path / "alone.toml") == load_config(tmp_path / "table.toml")
    config = load_config(tmp_path / "alone.toml", ["objective.before=0"])
    assert (config.inner.steps, config.objective.kind, config.objective.before) == (0, "open-set", 0)
    assert load_config(tiny_config, ["inner=maml++"]) == load_config(tiny_config)


def test_a_file_may_extend_the_shipped_config_of_its_own_name(tmp_path):
    path = tmp_path / "maml-omniglot-5w1s.toml"
    path.write_text("extends = 'maml-omniglot-5w1s'\ntrain.seed = 7")
    assert load_config(path) == load_config("maml-omniglot-5w1s", ["train.seed=7"])


def test_a_file_from_windows_reads_the_same(tiny_config, tmp_path):
    (tmp_path / "notepad.toml").write_bytes(tiny.CONFIG.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_config(tmp_path / "notepad.toml") == load_config(tiny_config)


def test_every_shipped_config_is_whole_and_survives_being_stored(handful_train):
    listed = [line.split()[0] for line in handful_train("configs").out.splitlines()]
    assert listed == shipped_names() and "default" in listed
    for name in listed:
        config = load_config(name)
        assert validate_config(config.model_dump(mode="json"), name) == config


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", "train.epoch is not a setting"),
        ("tasks.ways=1", "tasks.ways = 1: input should be greater than or equal to 2"),
        ("train.learning_rate=0,01", "train.learning_rate = '0,01'"),
        ("train.learning_rate=nan", "train.learning_rate = nan"),
        ("backbone.kind=resnet", "backbone.kind must be one of 'conv4'"),
        ("objective=best", "objective.kind must be one of 'targets'"),
        ("trunk.name=resnet", "trunk.kind must be set"),
        ("data.size=", "data.size must be set"),
        ("train.epochs", "write KEY=VALUE"),
        ("data.blend_share=0.5", "blends a frozen trunk's features"),
        ("trunk.kind=dinov2-views", "tasks.rotate turns pixels"),
    ],
)
def test_a_bad_setting_is_named(tiny_config, override, message):
    with pytest.raises(SettingsError, match=message):
        load_config(tiny_config, [override])


def test_a_file_that_cannot_be_used_is_named(tmp_path):
    (tmp_path / "a.toml").write_text("extends = 'b'")
    (tmp_path / "b.toml").write_text("extends = 'a'")
    (tmp_path / "broken.toml").write_text("method = 'x'\n[train")
    with pytest.raises(SettingsError, match=r"a\.toml extends itself"):
        load_config(tmp_path / "a.toml")
    with pytest.raises(SettingsError, match=r"broken\.toml cannot be read"):
        load_config(tmp_path / "broken.toml")
    with pytest.raises(SettingsError, match="did you mean default"):
        load_config("defualt")


def test_a_tied_learner_refuses_tasks_of_any_shape(tiny_config):
    with pytest.raises(SettingsError, match="tied to one task shape"):
        load_config(tiny_config, ["tasks.kind=any-shape"]).new_learner((8, 8, 3))


def test_the_schedule_is_torchs_cosine_after_its_warm_up():
    train = TrainConfig(epochs=2, updates_per_epoch=10, learning_rate=0.1, final_learning_rate=0.01, warmup_updates=3)
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.1)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 20, 0.01)
    for update, warmth in enumerate([0.25, 0.5, 0.75] + [1] * 17):
        assert train.rate_at(update) == pytest.approx(warmth * cosine.get_last_lr()[0])
        optimizer.step()
        cosine.step()
