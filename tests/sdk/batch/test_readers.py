import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import handful
from tests import toy
from tests.sdk.batch.tools import draw_tasks, read_lines, write_lines


@pytest.fixture
def tasks(tmp_path):
    """With ids and labels that read as numbers."""
    numbers = {colour: str(number) for number, colour in enumerate(toy.CLASSES)}
    return [
        {
            "id": str(10 + place),
            "support": {numbers[colour]: paths for colour, paths in task["support"].items()},
            "target": task["target"],
            "truth": {name: numbers[colour] for name, colour in task["truth"].items()},
        }
        for place, task in enumerate(draw_tasks(tmp_path, 3))
    ]


@pytest.fixture
def clean(tmp_path, tasks):
    records = list(handful.run_batch(write_lines(tmp_path / "clean.jsonl", tasks)))
    assert [record["accuracy"]["correct"] for record in records] == [6, 6, 6]
    return records


@pytest.fixture
def score(tmp_path):
    return lambda name, text: list(handful.run_batch(toy.write(tmp_path / name, text.encode())))


def as_lines(tasks):
    return "".join(json.dumps(task) + "\n" for task in tasks)


def as_rows(tasks):
    return [
        f"{task['id']},{role},{image},{label}"
        for task in tasks
        for role, pairs in [
            ("support", [(path, label) for label, paths in task["support"].items() for path in paths]),
            ("target", task["truth"].items()),
        ]
        for image, label in pairs
    ]


def as_table(rows):
    return "\n".join(["task,role,image,label", *rows]) + "\n"


def test_a_record_is_the_reply_to_the_same_call(tmp_path, tasks, clean, toy_model, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for task, record in zip(tasks, clean, strict=True):
        result = toy_model.adapt_and_predict(task["support"], task["target"])
        assert (record["id"], record["model_id"], record["classes"]) == (task["id"], result.model_id, result.classes)
        assert [row["name"] for row in record["predictions"]] == task["target"]
        assert [row["probabilities"] for row in record["predictions"]] == result.probabilities.tolist()


SAVED_AS = {
    "clean": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "no last line end": str.rstrip,
    "leading dots": lambda text: text.replace("images/", "./images/"),
}
JSON_SAVED_AS = SAVED_AS | {
    "Windows paths": lambda text: text.replace("/", "\\\\"),
    "capitals": lambda text: text.replace('"id"', '"ID"').replace('"support"', '"Support"'),
    "numbers": lambda text: text.replace('"10"', "10").replace('"11"', "11.0").replace(': "1"', ": 1"),
    "other keys": lambda text: text.replace('{"id"', '{"owner": null, "id"'),
    "an array": lambda text: json.dumps([json.loads(line) for line in text.splitlines()], indent=2),
}
TABLE_SAVED_AS = SAVED_AS | {
    "Windows paths": lambda text: text.replace("/", "\\"),
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "capitals": lambda text: text.replace("task,role", "Task,ROLE").replace("support", "Support"),
    "spaces": lambda text: text.replace(",", " , "),
    "empty rows": lambda text: text.replace("\n", "\n,,,\n"),
}


@pytest.mark.parametrize("form", JSON_SAVED_AS)
def test_json_lines_as_people_save_them(form, tasks, clean, score):
    assert score("tasks.JSONL", JSON_SAVED_AS[form](as_lines(tasks))) == clean


@pytest.mark.parametrize("form", TABLE_SAVED_AS)
def test_tables_as_people_save_them(form, tasks, clean, score):
    assert score("tasks.CSV", TABLE_SAVED_AS[form](as_table(as_rows(tasks)))) == clean


@pytest.mark.parametrize("seed", range(5))
def test_a_tasks_rows_may_be_scattered(seed, tasks, clean, score):
    rows = [as_rows([task]) for task in tasks]
    turns = [number for number, own in enumerate(rows) for _ in own]
    random.Random(seed).shuffle(turns)
    records = score("tasks.csv", as_table([rows[number].pop(0) for number in turns]))
    assert records == [clean[number] for number in dict.fromkeys(turns)]


def test_mappings_from_python_are_read_as_they_are_needed(tmp_path, tasks, clean, monkeypatch):
    monkeypatch.chdir(tmp_path)
    typed = (task | {"id": np.int64(task["id"]), "target": map(Path, task["target"])} for task in tasks)
    assert list(handful.run_batch(typed)) == clean

    ids = iter(range(10**9))
    records = handful.run_batch(({**tasks[0], "id": number} for number in ids), workers=1)
    assert next(records)["id"] == "0"
    records.close()
    assert next(ids) == 1


def test_a_folder_of_tasks_equals_lines_that_name_its_folders(tmp_path, score):
    truths = {name: toy.write_task(tmp_path / "sites" / name, seed=seed) for seed, name in enumerate(["a.1", "é b"])}
    lines = [
        {"id": n, "support": f"sites/{n}/support", "target": f"sites/{n}/target", "truth": truths[n]} for n in truths
    ]
    expected = score("tasks.jsonl", as_lines(lines))
    assert [record["accuracy"]["total"] for record in expected] == [6, 6]

    for name, truth in truths.items():
        rows = "".join(f"target\\{image};{label}\n" for image, label in truth.items())
        (tmp_path / "sites" / name / "truth.csv").write_text("Image;Label\n" + rows)
    (tmp_path / "sites/a.1/support").rename(tmp_path / "sites/a.1/Support")
    shutil.make_archive(tmp_path / "sites/é b/target", "zip", tmp_path / "sites/é b/target")
    for clutter in ["notes.txt", ".git/config", "__MACOSX/a/._x", "a.1/.DS_Store"]:
        toy.write(tmp_path / "sites" / clutter, b"x")
    assert list(handful.run_batch(tmp_path / "sites")) == expected


def test_a_class_may_be_a_folder_or_one_image(tasks, score):
    task = {"id": 1, "support": {"b": "images/blue", "r": "images/red/0.png"}, "target": ["images/red/"]}
    [record] = score("tasks.jsonl", as_lines([task]))
    assert {row["label"] for row in record["predictions"]} == {"r"}
    assert record["predictions"][0]["name"] == "images/red/0.png"
    assert "accuracy" not in record


@pytest.mark.parametrize(
    ("line", "task_id", "cause"),
    [
        ('{"id": "x", "support": ', "line 2", "line 2 is not JSON"),
        (r'{"id": "x", "support": "data\support"}', "line 2", "double each backslash"),
        ('"x"', "line 2", "line 2: a task is an object"),
        ('{"support": "images", "target": "images"}', "line 2", "line 2: the id is missing"),
        ('{"id": "x", "support": {"a": [], "a": []}}', "line 2", "the key 'a' appears twice"),
        ('{"id": "x", "support": "images"}', "x", "line 2: the target is missing"),
        ('{"id": "x", "support": ["a.png"], "target": "images"}', "x", "line 2: the support is a list"),
        ('{"id": "x", "support": {"a": []}, "target": "images"}', "x", "the class 'a' has no images"),
        ('{"id": "x", "support": "images", "target": [null]}', "x", "an image of the target is missing"),
        ('{"id": "x", "support": "images", "target": "images", "truth": ["a"]}', "x", "the truth is a list"),
        ('{"id": "x", "support": "nowhere", "target": "images"}', "x", "nowhere does not exist"),
        ('{"id": "x", "support": {}, "target": "images"}', "x", "no images"),
        ('{"id": "x", "support": "images", "target": ["no.png"]}', "x", "target no.png is missing"),
        ('{"id": "x\\ud800", "support": "a\\u0000", "target": "b"}', "x\\ud800", "does not exist"),
    ],
)
def test_a_bad_line_fails_alone(line, task_id, cause, tasks, clean, score):
    first, bad, last = score("tasks.jsonl", as_lines(tasks[:1]) + line + "\n" + as_lines(tasks[1:2]))
    assert [first, last] == clean[:2]
    assert bad["id"] == task_id
    assert cause in bad["error"]["message"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("10,query,a.png,1", "line 2: the role is 'query'"),
        ("10,support,a.png,", "line 2: the label is empty"),
        ("10,target,,", "line 2: the image is empty"),
        ("10,target,{target},other", "has two true labels"),
    ],
)
def test_a_bad_row_fails_its_task_alone(row, cause, tasks, clean, score):
    bad, *rest = score("tasks.csv", as_table([row.format(target=tasks[0]["target"][0]), *as_rows(tasks)]))
    assert cause in bad["error"]["message"]
    assert rest == clean[1:]


TASK = '{"id": 7, "support": "s", "target": "t"}\n'


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.jsonl", b"\n", "holds no tasks"),
        ("t.jsonl", (TASK + TASK.replace("7", '"7"')).encode(), "two tasks have the id '7' (line 1 and line 2)"),
        ("t.jsonl", TASK.encode("utf-16"), "is not UTF-8"),
        ("t.json", json.dumps(json.loads(TASK), indent=1).encode(), "write each task whole on one line"),
        ("t.csv", b"task,image\n1,a.png\n", "start it with the line task,role,image,label"),
        ("t.csv", b"task,role,image,label\n1,target,a.png,\n,target,b.png,\n", "line 3: the task is empty"),
        ("t.xlsx", b"PK", "not a folder, a .jsonl file or a .csv file"),
    ],
)
def test_a_mistake_in_the_whole_stops_the_batch_before_it_writes(name, content, cause, tmp_path, command):
    outcome = command("batch", toy.write(tmp_path / name, content), tmp_path / "out.jsonl")
    assert (outcome.status, outcome.err.count("\n")) == (1, 1)
    assert cause in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_wrong_folders_are_named(toy_task, tmp_path, command):
    out = tmp_path / "out.jsonl"
    assert "is a single task" in command("batch", toy_task.support.parent, out).err
    assert "has no folder called support" in command("batch", toy_task.support, out).err
    assert "do not exist" in command("batch", tmp_path / "missing", out).err
    (tmp_path / "unfinished" / "support").mkdir(parents=True)
    assert command("batch", tmp_path, out).status == 1
    assert "has no folder called target" in read_lines(out)[1]["error"]["message"]
