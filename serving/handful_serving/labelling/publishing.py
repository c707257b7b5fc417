"""The page's Publish button: the project's classifier, as a new version on a server."""

from pydantic import BaseModel

from handful.client import Client
from handful.core.intervals import describe
from handful.core.wording import counted
from handful.project import Project
from handful.wire.published import Reference

RETRIES = 1
"""A person is waiting, and can press the button again."""


class Publication(BaseModel):
    server: str
    name: str
    key: str = ""
    """Without one, that of HANDFUL_API_KEY."""


def publish(project: Project, wanted: Publication) -> str:
    """Returns what to tell the person."""
    Reference.parse(wanted.name)  # Before the wait for the classifier.
    with Client(wanted.server, wanted.key or None, retries=RETRIES) as client:
        report = client.publish(wanted.name, project.classifier()).report
    size = f"{counted(report.examples, 'example')} of {counted(len(report.classes), 'class')}"
    lines = [f"Published {report.classifier}@{report.version} on {client.url}, with {size}."]
    if report.accuracy:
        lines.append(f"Cross-validated accuracy: {describe(report.accuracy)}.")
    if previous := report.previous:
        score = f", which had {describe(previous.accuracy)}" if previous.accuracy else ""
        lines.append(f"It replaces version {previous.version}{score}.")
    return "\n".join(lines)
