"""Each export, read back as {name: (source, label)}. "None of these" is an empty label."""

import csv
import json


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def csv_labels(path):
    return {row["name"]: (row["source"], row["label"]) for row in table(path)}


def label_studio(path):
    labels = {}
    for task in json.loads(path.read_bytes()):
        source, (given,) = ("person", task["annotations"]) if "annotations" in task else ("model", task["predictions"])
        labels[task["data"]["name"]] = source, "".join(part["value"]["choices"][0] for part in given["result"])
    return labels


def folders(path):
    sources = {row["name"]: row["source"] for row in table(path / "handful-labels.csv")}
    return {file.name: (sources[file.name], file.parent.name.replace("_unknown", "")) for file in path.glob("*/*")}


def imagefolder(path):
    rows = map(json.loads, (path / "train" / "metadata.jsonl").read_bytes().splitlines())
    return {row["name"]: (row["source"], row["label"] or "") for row in rows}


def fiftyone(path):
    labels = filter(None, json.loads((path / "labels.json").read_bytes())["labels"].values())
    return {each["attributes"]["name"]: (each["attributes"]["source"], each["label"]) for each in labels}
