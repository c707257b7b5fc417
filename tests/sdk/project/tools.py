import csv
import json

from handful.project import FORMATS
from tests import toy


def write_photos(folder, each=8, colours=toy.CLASSES, seed=0):
    """The colours take turns, and every fourth image lies in a folder. Returns {name: colour}."""
    truth = {}
    for number in range(each * len(colours)):
        name = f"{'more/' if number % 4 == 3 else ''}{number:03}.png"
        truth[name] = colours[number % len(colours)]
        toy.write(folder / name, toy.png(truth[name], 1000 * seed + number))
    return truth


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows, **options):
    path.parent.mkdir(exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0], **options)
        writer.writeheader()
        writer.writerows(rows)


def exported(project, folder, format):
    project.export(path := folder / f"{format}-{project.revision}{FORMATS[format]}", format)
    return path


def read_export(path, format, photos):
    """{name: (label as text or None, source)}. A copy is known by its bytes, and not by what the export says of it."""
    name_of = {data: name for name, data in contents(photos).items()}
    if format == "csv":
        return {row["name"]: (row["label"] or None, row["source"]) for row in read_csv(path)}
    if format == "folders":
        sources = {row["copy"]: row["source"] for row in read_csv(path / "handful-labels.csv")}
        homes = {name_of[data]: copy for copy, data in contents(path).items() if "/" in copy}
        return {
            name: (None if copy.startswith("_unknown/") else copy.split("/")[0], sources[copy])
            for name, copy in homes.items()
        }
    if format == "imagefolder":
        rows = map(json.loads, (path / "train/metadata.jsonl").read_text().splitlines())
        return {
            name_of[(path / "train" / row["file_name"]).read_bytes()]: (_text(row["label"]), row["source"])
            for row in rows
        }
    if format == "fiftyone":
        content = json.loads((path / "labels.json").read_text())
        return {
            name_of[copy.read_bytes()]: (
                (content["labels"][copy.stem] or {}).get("label"),
                content["handful"][copy.stem]["source"],
            )
            for copy in path.glob("data/*")
        }
    rows = {}
    for task in json.loads(path.read_text()):
        (answer,) = task.get("annotations") or task["predictions"]
        label = answer["result"][0]["value"]["choices"][0] if answer["result"] else None
        rows[task["data"]["name"]] = label, "person" if "annotations" in task else "model"
    return rows


def _text(label):
    return None if label is None else str(label)
