"""One resumable queue for all that needs a GPU: the CUDA tests, the timings, then the papers' runs. See docs/gpu.md.

python -m benchmarks.gpu run --minutes 25 --data DATA           on a machine with handful[dev,cuda] installed
python -m benchmarks.gpu pack --data DATA --out PARTS           to prepare for an offline host, and there:
python -m benchmarks.gpu run --minutes 25 --inputs PARTS --out OUT
python -m benchmarks.gpu table OUT/results.json
"""

import argparse
import json
import os
import time
from fnmatch import fnmatch
from pathlib import Path

from benchmarks.gpu import jobs, offline, parts


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    pack = commands.add_parser("pack", help="gather wheels, trunks and data, in parts")
    pack.add_argument("--data", type=Path, required=True)
    pack.add_argument("--out", type=Path, required=True)
    pack.add_argument("--data-only", action="store_true", help="keep the wheels and trunks that were packed before")
    pack.add_argument("--models", nargs="+", default=["default"], help="whose trunks to take")
    pack.add_argument("--python-version", help="the host's, such as 3.12, if it differs from this one")
    pack.add_argument("--host-has", nargs="+", default=[], metavar="PACKAGE", help="wheels to leave behind")
    run = commands.add_parser("run", help="work for one slice of time")
    run.add_argument("--minutes", type=float, required=True)
    source = run.add_mutually_exclusive_group(required=True)
    source.add_argument("--data", type=Path, help="holds photos, mini-imagenet, plain-multi and so on")
    source.add_argument("--inputs", type=Path, help="the parts from `pack`, and the last slice's state parts")
    run.add_argument("--work", type=Path, default=Path("runs/gpu"))
    run.add_argument("--out", type=Path, default=Path("runs/gpu-out"), help="what to take home")
    run.add_argument("--at-once", type=int, default=max(1, (os.cpu_count() or 1) // 2), help="jobs that share the GPU")
    run.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="the jobs to do, such as 'sca-*'")
    run.add_argument("--retry", action="store_true", help="do the jobs that failed again")
    run.add_argument("--rehearse", action="store_true", help="on the CPU, with a few updates of small images")
    commands.add_parser("table", help="print results as Markdown").add_argument("results", type=Path)
    args = parser.parse_args()
    if args.command == "run" and args.minutes < 1:
        parser.error("a slice needs a minute or more")
    return args


def work_one_slice(args: argparse.Namespace) -> None:
    deadline, state = time.time() + 60 * args.minutes, args.work.resolve() / "state"
    # Nothing but the standard library may be imported before an offline host has its wheels.
    data = offline.install(args.inputs) if args.inputs else args.data.resolve()
    if args.inputs and parts.exist(args.inputs, "state"):
        parts.unpack(args.inputs, "state", state)
    from benchmarks.gpu.worker import Worker

    queue = [*jobs.commands(data, state, args.rehearse), *jobs.papers()]
    chosen = [job for job in queue if any(fnmatch(job.name, pattern) for pattern in args.only)]
    Worker(data, state, args.out, deadline, args.rehearse, args.at_once).work_through(chosen, args.retry)


def main() -> None:
    args = read_arguments()
    if args.command == "pack":
        parts.pack({".": args.data}, args.out, "data", offline.PART_BYTES)
        if not args.data_only:
            offline.pack_software(args.out, args.models, args.python_version, args.host_has)
    elif args.command == "table":
        from benchmarks.gpu.table import tables

        print(tables(json.loads(args.results.read_bytes())))
    else:
        work_one_slice(args)


if __name__ == "__main__":
    main()
