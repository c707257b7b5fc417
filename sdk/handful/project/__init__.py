"""Labelling a folder from nothing: what to label next, when to stop, and the way out."""

from handful.project.estimate import Estimate
from handful.project.formats import FORMATS, ExportRow
from handful.project.importing import Imported
from handful.project.journal import Step
from handful.project.project import Project, Status
from handful.project.snapshot import Proposal

__all__ = ["FORMATS", "Estimate", "ExportRow", "Imported", "Project", "Proposal", "Status", "Step"]
