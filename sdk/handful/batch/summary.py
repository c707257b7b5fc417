"""What a batch came to, in a few lines however many tasks it had."""

from bisect import insort
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

from handful.batch.records import StoredRecord
from handful.core.intervals import Accuracy, PooledAccuracy, describe
from handful.core.wording import printable
from handful.render.text import aligned, counted

SHOWN = 10


@dataclass
class Findings:
    """A count, and the first few in words."""

    count: int = 0
    first: list[str] = field(default_factory=list)

    def add(self, task_id: str, findings: Iterable[str]) -> None:
        for finding in findings:
            self.count += 1
            if self.count <= SHOWN:
                self.first.append(f"{task_id}: {finding}")

    def lines(self, heading: str) -> Iterator[str]:
        if self.count:
            yield ""
            yield f"{heading} ({self.count:,}):"
            yield from (f"  {printable(finding)}" for finding in self.first)
        if self.count > SHOWN:
            yield f"  and {self.count - SHOWN:,} more"


@dataclass
class Summary:
    kept: int
    """Tasks that an earlier run finished."""
    retired: int
    """Answers to tasks that have left TASKS. They count towards nothing else."""
    tasks: int = 0
    labelled: int = 0
    overall: PooledAccuracy = field(default_factory=PooledAccuracy)
    lowest: list[tuple[str, Accuracy]] = field(default_factory=list)
    failed: Findings = field(default_factory=Findings)
    skipped: Findings = field(default_factory=Findings)
    doubtful: Findings = field(default_factory=Findings)
    unmatched_truth: Findings = field(default_factory=Findings)
    truth_of_no_class: Findings = field(default_factory=Findings)

    @classmethod
    def of(cls, records: Iterable[StoredRecord], *, kept: int, retired: int) -> Self:
        summary = cls(kept, retired)
        for record in records:
            summary._add(record)
        return summary

    @property
    def is_complete(self) -> bool:
        return not (self.failed.count or self.skipped.count)

    def lines(self) -> Iterator[str]:
        earlier = f" ({self.kept:,} by an earlier run)" if self.kept else ""
        yield (
            f"{counted(self.tasks, 'task')}: {self.tasks - self.failed.count:,} finished{earlier},"
            f" {self.failed.count:,} failed; {counted(self.labelled, 'target')} labelled"
        )
        if self.retired:
            yield f"The output also keeps the answers to {counted(self.retired, 'task')} no longer in TASKS."
        if self.overall.tasks:
            yield from self._accuracy_lines()
        yield from self.truth_of_no_class.lines("True labels that are no class of the support, counted as wrong")
        yield from self.unmatched_truth.lines("Names in the truth that match no target, not counted")
        yield from self.doubtful.lines("Support images that look mislabelled")
        yield from self.skipped.lines("Skipped targets")
        yield from self.failed.lines("Failed tasks")

    def _accuracy_lines(self) -> Iterator[str]:
        overall = self.overall
        yield (
            f"Accuracy: {describe(overall.result())} on {counted(overall.total, 'target')}"
            f" in {counted(overall.tasks, 'task')}"
        )
        yield ""
        header = ["task" if overall.tasks <= SHOWN else "lowest tasks", "right", "accuracy"]
        rows = [[task_id, f"{score['correct']}/{score['total']}", describe(score)] for task_id, score in self.lowest]
        yield from aligned([header, *rows])

    def _add(self, record: StoredRecord) -> None:
        rows = record.predictions
        self.tasks += 1
        self.labelled += sum(not row.error for row in rows)
        self.failed.add(record.id, [record.error.message] if record.error else [])
        self.skipped.add(record.id, (row.error for row in rows if row.error))
        self.doubtful.add(record.id, record.doubtful_support)
        self.unmatched_truth.add(record.id, record.unmatched_truth)
        strangers = sorted({row.truth for row in rows if row.truth}.difference(record.classes))
        self.truth_of_no_class.add(record.id, map(repr, strangers))
        if record.accuracy:
            self.overall.add(record.accuracy["correct"], record.accuracy["total"])
            insort(self.lowest, (record.id, record.accuracy), key=lambda task: task[1]["value"])
            del self.lowest[SHOWN:]
