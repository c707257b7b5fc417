"""What words are worth, against SigLIP 2 alone, StatA and Tip-Adapter on the same trunk.

    python -m benchmarks.words accuracy|tune|labels|handover|search --data FOLDER_OF_SETS --work DIR

It reads the sets that names.toml has. DIR keeps their features.
"""

import argparse
import logging
from pathlib import Path

import handful
from benchmarks.words import accuracy, uses
from benchmarks.words.sets import NAMES, NamedSet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("question", choices=["accuracy", "tune", "labels", "handover", "search"])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--tasks", type=int, default=12, help="for each set and mix")
    parser.add_argument("--runs", type=int, default=2, help="of labels, for each set")
    parser.add_argument("--only", action="append", metavar="SET")
    options = parser.parse_args()

    logging.getLogger("handful").setLevel(logging.ERROR)
    model = handful.load("accurate", cache=True)
    folders = [path for path in sorted(options.data.glob("*/")) if path.name in (options.only or NAMES)]
    sets = [NamedSet.read(path, model, options.work) for path in folders[: 1 if options.question == "search" else None]]
    match options.question:
        case "accuracy":
            accuracy.report(model, sets, options.tasks)
        case "tune":
            accuracy.tune(model, sets, options.tasks)
        case "labels":
            uses.report_labels(model, sets, options.runs)
        case "handover":
            uses.report_handover(model, sets, options.data, options.work)
        case "search":
            uses.report_search(model, sets, options.work)


if __name__ == "__main__":
    main()
