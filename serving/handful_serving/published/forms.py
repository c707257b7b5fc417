"""The fields of the requests under `/classifiers`. Each may also stand in the query."""

from typing import Annotated, ClassVar

from pydantic import Field

from handful.predictions import OnError
from handful_serving.forms import AdaptForm, File, Form, ModelId

VersionField = Annotated[str, Field(description="A version's number. Without it, the current one.")]


class VersionForm(Form):
    version: VersionField = ""


class PromoteForm(Form):
    version: str = Field("", description="The version that is to be current.")


class RemoveForm(Form):
    version: str = Field("", description="Remove only this version, which is not the current one.")


class PublishForm(AdaptForm):
    BODY_FIELD: ClassVar[str] = "support"

    promote: bool = Field(True, description="Make the new version the current one. The first always is.")
    check: bool = Field(True, description="Cross-validate it, which takes up to ten more adaptations.")
    json_labels: bool = Field(False, description="Read each label as JSON, so that a number stays a number.")


class ExamplesForm(PublishForm):
    remove: list[str] = Field(default_factory=list, description="The names of examples to leave out.")
    version: str = Field("", description="The version to start from. Without it, the current one.")


class TargetsForm(Form):
    BODY_FIELD: ClassVar[str] = "target"

    target: list[File] = Field(default_factory=list, description="The images to label, ZIPs of them or features files.")
    version: VersionField = ""
    transductive: bool = Field(True, description="Learn from the targets too. If false, each is labelled on its own.")
    on_error: OnError = Field("raise", description="With `skip`, a bad target gets an `error` and the rest go on.")
    model_id: ModelId = ""
