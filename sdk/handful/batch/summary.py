"""What a batch came to, in a few lines however many tasks it had."""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from handful.batch.records import StoredRecord
from handful.core.intervals import Accuracy, describe, pooled_accuracy
from handful.core.wording import counted, printable
from handful.render.text import aligned

SHOWN = 10
SKIPPED, FAILED = "Skipped targets", "Failed tasks"


def _findings(record: StoredRecord) -> dict[str, list[str]]:
    """By heading, in the order in which they are shown."""
    strange = sorted({row.truth for row in record.predictions if row.truth}.difference(record.classes))
    return {
        "True labels that are no class of the support, counted as wrong": list(map(repr, strange)),
        "Names in the truth that match no target, not counted": record.unmatched_truth,
        "Support images that look mislabelled": record.doubtful_support,
        SKIPPED: [row.error for row in record.predictions if row.error],
        FAILED: [record.error.message] if record.error else [],
    }


class Summary:
    def __init__(self, records: Iterable[StoredRecord], *, kept: int, retired: int) -> None:
        """An earlier run finished `kept` of these tasks. `retired` counts the answers to tasks that have left TASKS."""
        self._kept, self._retired = kept, retired
        self.tasks = self.labelled = 0
        self.counts = Counter[str]()
        """Of the findings under each heading."""
        self.scores = Counter[tuple[int, int]]()
        """How many tasks had each (correct, total)."""
        self._first_findings: dict[str, list[str]] = defaultdict(list)
        self._lowest: list[tuple[str, Accuracy]] = []
        for record in records:
            self._add(record)
        self.is_complete = not (self.counts[FAILED] or self.counts[SKIPPED])

    def lines(self) -> Iterator[str]:
        earlier = f" ({self._kept:,} by an earlier run)" if self._kept else ""
        yield (
            f"{counted(self.tasks, 'task')}: {self.tasks - self.counts[FAILED]:,} finished{earlier},"
            f" {self.counts[FAILED]:,} failed; {counted(self.labelled, 'target')} labelled"
        )
        if self._retired:
            yield f"The output also keeps the answers to {counted(self._retired, 'task')} no longer in TASKS."
        if self.scores:
            yield from self._accuracy_lines()
        for heading, first in self._first_findings.items():
            if count := self.counts[heading]:
                yield ""
                yield f"{heading} ({count:,}):"
                yield from (f"  {printable(finding)}" for finding in first)
            if count > SHOWN:
                yield f"  and {count - SHOWN:,} more"

    def _accuracy_lines(self) -> Iterator[str]:
        overall, tasks = pooled_accuracy(self.scores), self.scores.total()
        yield f"Accuracy: {describe(overall)} on {counted(overall['total'], 'target')} in {counted(tasks, 'task')}"
        yield ""
        header = ["task" if tasks <= SHOWN else "lowest tasks", "right", "accuracy"]
        rows = [[task_id, f"{score['correct']}/{score['total']}", describe(score)] for task_id, score in self._lowest]
        yield from aligned([header, *rows])

    def _add(self, record: StoredRecord) -> None:
        self.tasks += 1
        self.labelled += sum(not row.error for row in record.predictions)
        for heading, findings in _findings(record).items():
            self.counts[heading] += len(findings)
            first = self._first_findings[heading]
            first += [f"{record.id}: {finding}" for finding in findings[: SHOWN - len(first)]]
        if score := record.accuracy:
            self.scores[score["correct"], score["total"]] += 1
            insort(self._lowest, (record.id, score), key=lambda task: task[1]["value"])
            del self._lowest[SHOWN:]
