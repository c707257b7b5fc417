"""A whole config: the learner's sections, and those for the trunk, the data, the tasks and the training."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field, ValidationError, model_validator

from handful.bundle.manifest import Condensing
from handful.core.errors import SettingsError
from handful_training.data.any_shape import AnyShapeTasks
from handful_training.data.fixed_shape import FixedTasks
from handful_training.data.sampler import TasksSection
from handful_training.data.splits import DataConfig
from handful_training.data.wide import WideTasks
from handful_training.model.learner import Learner, LearnerConfig
from handful_training.parts.component import Section
from handful_training.parts.kinds import OpenKinds, Unloaded, refuse_unloaded
from handful_training.recipes.files import find_config, lineage, read_table
from handful_training.recipes.tables import merge, parse_override
from handful_training.trunks import TrunkConfig

TasksConfig = Annotated[
    FixedTasks | AnyShapeTasks | WideTasks,
    Field(discriminator="kind"),
    OpenKinds("tasks", TasksSection, ("one_shape", "rotate")),
]


class TrainConfig(Section):
    seed: int = Field(default=0, ge=0)
    epochs: int = Field(default=100, ge=1)
    updates_per_epoch: int = Field(default=500, ge=1)
    tasks_per_update: int = Field(default=4, ge=1)
    learning_rate: float = Field(default=1e-3, gt=0)
    final_learning_rate: float | None = Field(default=None, ge=0)
    warmup_updates: int = Field(default=0, ge=0)
    weight_decay: float = Field(default=0, ge=0)
    muon: bool = False
    clip_norm: float | None = Field(default=None, gt=0)
    clip_value: float | None = Field(default=None, gt=0)
    validation_tasks: int = Field(default=600, ge=1)
    select: Literal["best", "last"] = "best"
    ensemble: int = Field(default=1, ge=1)
    vmap: bool | None = None
    """Run the tasks of an update in one pass. Unset means on CUDA, where the tasks have one shape."""
    compile: bool = False
    cuda_graph: bool = False
    """With `vmap` on CUDA, record the kernels of an update once an epoch, and play them back."""
    bfloat16: bool = False

    @property
    def updates(self) -> int:
        return self.epochs * self.updates_per_epoch

    def rate_at(self, update: int) -> float:
        """A linear warm-up, times a cosine from the first learning rate to the final one."""
        final = self.learning_rate if self.final_learning_rate is None else self.final_learning_rate
        rate = final + (self.learning_rate - final) * (1 + math.cos(math.pi * update / self.updates)) / 2
        return rate * min(1, (update + 1) / (self.warmup_updates + 1))


class CondensingConfig(Section, Condensing):
    """It goes into the manifest: the SDK condenses a support, and training does not."""


class Config(LearnerConfig):
    method: str
    description: str = ""
    notes: str = ""
    """Markdown for the model card: credits, licences and limits."""
    init: str | None = None
    """The weights that a run starts from, unless `--init` names others."""
    trunk: TrunkConfig | None = None
    condensing: CondensingConfig | None = None
    data: DataConfig
    tasks: TasksConfig
    train: TrainConfig = TrainConfig()

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        if isinstance(self.tasks, Unloaded):
            return self
        if self.train.vmap and not self.tasks.one_shape:
            raise ValueError('train.vmap needs tasks of one shape: set tasks.kind = "fixed"')
        if self.trunk and self.tasks.rotate:
            raise ValueError("tasks.rotate turns pixels, which cached trunk features cannot follow: turn it off")
        if self.data.blend_share and not self.trunk:
            raise ValueError("data.blend_share blends a frozen trunk's features: add a [trunk] section, or set it to 0")
        if self.train.ensemble > 1 and self.train.select == "last":
            raise ValueError('train.ensemble takes the best epochs: set train.select = "best"')
        return self

    def new_learner(self, input_shape: tuple[int, ...]) -> Learner:
        """With the weights that the seed gives."""
        refuse_unloaded(self)
        torch.manual_seed(self.train.seed)
        widths = tuple(output.width for output in self.trunk.outputs) if self.trunk else ()
        learner = self.build(self.tasks.layout(input_shape)._replace(output_widths=widths))
        accepts = learner.accepts
        if (accepts.ways or accepts.shots) and not self.tasks.one_shape:
            raise SettingsError(f'{self.method} is tied to one task shape: set tasks.kind = "fixed"')
        return learner


def load_config(name: str | Path, overrides: Sequence[str] = ()) -> Config:
    """Read a file or a shipped name, and apply each `KEY=VALUE`. This imports the plug-ins that it names."""
    found = find_config(name)
    table = read_table(found)
    for override in overrides:
        table = merge(table, parse_override(override))
    folders = [*(path.parent for path in lineage(found)), Path()]
    return validate_config(table, found.name, folders=folders)


def stored_config(table: Mapping[str, Any], source: str | Path) -> Config:
    """The config of a run or a bundle. It imports nothing."""
    # Earlier releases stored two corrections that were not learned, and are gone.
    retired = {"backbone": "damped", "critic": "guard"}
    sections = {
        part: {key: table[part][key] for key in table[part] if key != retired[part]}
        for part in retired
        if part in table and table[part].get("kind") in ("kernel-head", "primal-head", "set")
    }
    return validate_config({**table, **sections}, source, stored=True)


def validate_config(table: Mapping[str, Any], source: str | Path, **context: Any) -> Config:
    """`OpenKinds` reads the context."""
    try:
        return Config.model_validate(table, context=context)
    except ValidationError as error:
        problems = "; ".join(_describe(problem, table) for problem in error.errors())
        raise SettingsError(f"{source}: {problems}") from error


def _describe(problem: Mapping[str, Any], table: Any) -> str:
    keys = []
    for part in problem["loc"]:
        if part == table or (isinstance(table, dict) and part not in table and part == table.get("kind")):
            continue  # pydantic names the member of a union, which is no key
        keys.append(str(part))
        table = table.get(part) if isinstance(table, dict) else None
    key = ".".join(keys)
    match problem["type"]:
        case "extra_forbidden":
            return f"{key} is not a setting"
        case "missing":
            return f"{key} must be set"
        case "union_tag_not_found":
            return f"{key}.kind must be set"
        case "union_tag_invalid":
            return f"{key}.kind must be one of {problem['ctx']['expected_tags']}, not {problem['ctx']['tag']!r}"
        case "value_error":
            reason = str(problem["ctx"]["error"])
            return reason if not key or reason.startswith(f"{key}.") else f"{key}: {reason}"
    return f"{key} = {problem['input']!r}: {problem['msg'].lower()}"
