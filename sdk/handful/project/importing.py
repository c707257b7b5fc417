"""Merging labels that a person made elsewhere, or corrected in an export, with those that the project has by now."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from handful.core.errors import TaskError
from handful.core.files import starts_with
from handful.core.wording import counted, some
from handful.inputs import Label, read_support
from handful.inputs.classifier_file import SIGNATURE, file_digest
from handful.inputs.layouts import Entry, read_entries
from handful.inputs.layouts.provenance import Claim, claims_of
from handful.inputs.layouts.retyping import as_meant
from handful.inputs.layouts.row_check import RowCheck, picture_key
from handful.inputs.support import NONE_OF_THESE
from handful.project.catalog import Image
from handful.project.decisions import Decisions, Spellings
from handful.project.finder import Finder
from handful.project.history import History
from handful.project.journal import Step
from handful.project.workspace import Workspace

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Imported:
    step: Step | None = None
    """None if nothing changed."""
    matched: int = 0
    """The project's images that it has a person's label for."""
    unmatched: list[str] = field(default_factory=list)
    """The labelled images that are not the project's."""
    changed: list[str] = field(default_factory=list)
    """The images that got a label."""
    overwritten: list[str] = field(default_factory=list)
    """Those of them that had another."""
    conflicts: list[str] = field(default_factory=list)
    """The images whose label was changed in the project after the file was made. They keep it."""
    guesses: int = 0
    """The model's labels, which are left out."""
    unchecked: int = 0
    """Those of them without a `check`, in which a correction cannot be seen."""

    @property
    def summary(self) -> str:
        parts = [f"Imported {counted(len(self.changed), 'label')}" if self.changed else "No label changed"]
        if self.guesses:
            parts.append(f"left out {counted(self.guesses, 'label')} by the model that nobody has corrected")
        return "; ".join([*parts, *self.warnings])

    @property
    def warnings(self) -> list[str]:
        remarks = {
            "replaced the label of {}": self.overwritten,
            "kept the project's later decision on {}": self.conflicts,
            "left out {}: not among the project's pictures": self.unmatched,
        }
        warnings = [words.format(some(names)) for words, names in remarks.items() if names]
        if self.unchecked:
            rows = counted(self.unchecked, "row")
            warnings.append(f"cannot see a correction in {rows} of the model's with no check: set its source to person")
        return warnings


def import_labels(work: Workspace, path: Path, author: str) -> Imported:
    work.scanner.scan()
    claims = [claim for claim in _claims(work, path) if not claim.is_blank]
    found, unmatched, guesses = _match(work, claims, path)
    if not found and not unmatched:
        raise TaskError(
            f"{path} has no label by a person: pass class folders or a table of image,label. In an export, correct a"
            " row of the model's, or set its source to person"
        )
    if not found:
        raise TaskError(
            f"{path} has no label for a picture in {work.catalog.images.folder}, only for {some(unmatched, 3)}: copy"
            " those images into that folder first"
        )
    images = work.catalog.identify(list(found))
    with work.journal.turn() as decisions:
        labels, conflicts = _merge(dict(zip(images, found.values(), strict=True)), decisions, History(work.journal))
        step = work.write_labels("import", labels, author)
    work.keep_thumbnails(image.id for image in labels)
    overwritten = [image.name for image in labels if image.id in decisions.labels]
    changed, unchecked = [image.name for image in labels], sum(not claim.check for claim in guesses)
    imported = Imported(step, len(found), unmatched, changed, overwritten, conflicts, len(guesses), unchecked)
    for warning in imported.warnings:
        logger.warning("importing %s %s", path, warning)
    return imported


def _claims(work: Workspace, path: Path) -> Iterator[Claim]:
    if not starts_with(path, SIGNATURE):
        yield from claims_of(read_entries(path, work.model.pipeline.settings, without=work.folder).entries)
        return
    support = read_support(path, work.model.pipeline.settings).without_words()
    for source, given in zip(support.sources, support.labels, strict=True):
        label, digest = None if given == NONE_OF_THESE else given, file_digest(source)
        check = RowCheck(picture_key(bytes.fromhex(digest)) if digest else None, label, by_model=False)
        yield Claim(Entry(source.name, source if source.content else None, label, str(path)), label, check)


def _match(work: Workspace, claims: Sequence[Claim], path: Path) -> tuple[dict[Image, Claim], list[str], list[Claim]]:
    """The person's claims by image, the names that match none, and the model's claims."""
    decisions = work.current()[1]
    finder = Finder(work.catalog, decisions, work.model.pipeline.settings)
    persons = [claim for claim in claims if not claim.is_guess]
    # A row of the model's that has lost its check shows a correction only by a class that this project never had.
    unchecked = [claim for claim in claims if claim.is_guess and claim.label is not None and not claim.check]
    if unchecked and any(finder.agrees_with(claim) for claim in persons):
        classes = Spellings([*History(work.journal).classes, *(claim.label for claim in persons if claim.label)])
        meant = as_meant([(None, claim.label) for claim in unchecked], classes.classes.values())
        persons += [claim for claim, label in zip(unchecked, meant, strict=True) if not classes.has(label)]
    candidates: dict[Image, list[Claim]] = defaultdict(list)
    unmatched = []
    for claim in persons:
        if not (images := finder.find(claim)):
            unmatched.append(claim.entry.name)
        for image in images:
            candidates[image].append(claim)

    found = {}
    for image, its_claims in candidates.items():
        named = [claim for claim in its_claims if claim.entry.cells.get("name", claim.entry.name) == image.name]
        found[image], *others = named or its_claims
        if other := next((claim for claim in others if str(claim.label) != str(found[image].label)), None):
            raise TaskError(
                f"{path} gives {image.name} two labels, {found[image].label!r} ({found[image].entry.name}) and"
                f" {other.label!r} ({other.entry.name}): keep one"
            )
    taken = set(map(id, persons))
    return found, unmatched, [claim for claim in claims if id(claim) not in taken]


def _merge(
    claims: dict[Image, Claim], decisions: Decisions, history: History
) -> tuple[dict[Image, Label | None], list[str]]:
    """The labels to record, and the names whose claims are out of date."""
    unchecked = {image: claim for image, claim in claims.items() if not claim.check}
    meant = as_meant([(decisions.labels.get(i.id), claim.label) for i, claim in unchecked.items()], decisions.classes)
    claims = claims | {i: replace(claim, label=new) for (i, claim), new in zip(unchecked.items(), meant, strict=True)}

    labels, conflicts = {}, []
    for image, claim in claims.items():
        label, is_labelled = history.name_today(claim.label), image.id in decisions.labels
        if is_labelled and decisions.labels[image.id] == label:
            continue
        if claim.check and claim.is_edited:
            exported = history.name_today(claim.check.label)
            is_stale = is_labelled and (claim.check.by_model or decisions.labels[image.id] != exported)
            is_stale |= history.has_imported(image.id, None if claim.check.by_model else claim.check.label, claim.label)
        else:
            is_stale = history.has_had(image.id, claim.label)
        if is_stale:
            conflicts.append(image.name)
        else:
            labels[image] = label
    return labels, conflicts
