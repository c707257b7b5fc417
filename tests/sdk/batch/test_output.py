import csv

import pytest

import handful
from handful.batch.local import Worker
from tests import toy
from tests.sdk.batch.tools import draw_tasks, read_lines, write_lines


def read_table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("transductive", [True, False])
def test_the_function_streams_the_commands_lines(transductive, job):
    job.tasks[1]["support"] = "nowhere"
    job.run("--transductive" if transductive else "--no-transductive")
    records = read_lines(job.out)
    assert list(handful.run_batch(job.file, transductive=transductive)) == records
    other = next(handful.run_batch(job.file, transductive=not transductive))
    assert other["predictions"] != records[0]["predictions"]


def test_csv_has_a_row_for_each_target_and_each_failed_task(job, tmp_path):
    job.out = tmp_path / "new" / "out.csv"
    job.tasks[0]["id"] = "=1+1"
    job.tasks[1]["support"] = "nowhere"
    job.tasks[2]["target"].append("missing.png")
    assert job.run().status == 1
    rows, records = read_table(job.out), read_lines(tmp_path / "new" / "out.csv.jsonl")
    assert [row["task"] for row in rows] == ["'=1+1"] * 6 + ["t1"] + ["t2"] * 7 + ["t3"] * 6 + ["t4"] * 6
    for row, prediction in zip(rows, records[0]["predictions"], strict=False):
        assert [row[key] for key in ("name", "label", "truth")] == [
            prediction[key] for key in ("name", "label", "truth")
        ]
        assert float(row["confidence"]) == pytest.approx(prediction["confidence"], abs=1e-6)
    assert [(row["task"], row["name"], row["label"]) for row in rows if row["error"]] == [
        ("t1", "", ""),
        ("t2", "missing.png", ""),
    ]


def test_csv_resumes_and_never_replaces_what_someone_wrote(job, scored, tmp_path):
    job.out = tmp_path / "out.csv"
    job.out.write_text("mine\n")
    assert "there is no journal" in job.run().err
    assert job.out.read_text() == "mine\n"

    job.out.unlink()
    late = job.tasks.pop()
    job.run()
    job.tasks.append(late)
    scored.clear()
    assert job.run().status == 0
    assert (scored, len(read_table(job.out))) == (["t4"], 30)

    written = job.out.read_bytes()
    job.out.write_bytes(corrected := written.replace(b",red,", b",pink,"))
    assert "out.csv has been changed" in job.run().err
    assert job.out.read_bytes() == corrected
    job.out.unlink()
    job.run()
    assert (scored, job.out.read_bytes()) == (["t4"], written)


def test_csv_is_marked_for_excel_where_it_needs_it_and_resumes_without_the_mark(job, tmp_path):
    job.out = tmp_path / "out.csv"
    job.run()
    assert job.out.read_bytes().startswith(b"task,")
    job.tasks[0]["id"] = "été"
    job.run()
    written = job.out.read_bytes()
    assert written.startswith(b"\xef\xbb\xbftask,")
    job.out.write_bytes(written[3:])  # As version 0.1 wrote it.
    assert (job.run().status, job.out.read_bytes()) == (0, written)


def test_accuracy_for_each_task_and_overall(job):
    wrong, odd, partly = job.tasks[1]["truth"], job.tasks[2]["truth"], job.tasks[3]
    wrong.update(dict.fromkeys(wrong, "red"))
    odd[next(iter(odd))] = "navy"
    partly["truth"] = {partly["target"][0]: "blue", partly["target"][1]: None, "typo.png": "red"}
    del job.tasks[4]["truth"]
    outcome = job.run()

    scores = [record.get("accuracy") for record in read_lines(job.out)]
    assert [score and (score["correct"], score["total"]) for score in scores] == [(6, 6), (2, 6), (5, 6), (1, 1), None]
    assert outcome.status == 0
    assert "Accuracy: 73.7% (95% interval" in outcome.out
    assert "on 19 targets in 4 tasks" in outcome.out
    assert "accuracy\nt1    2/6    33.3% (95% interval 9.7% to 70.0%)\n" in outcome.out
    assert "counted as wrong (1):\n  t2: 'navy'" in outcome.out
    assert "match no target, not counted (1):\n  t3: typo.png" in outcome.out


def test_a_file_name_stands_for_a_target_only_if_no_other_has_it(job):
    job.tasks[0] |= {"target": ["images/red/0.png", "images/blue/0.png", "images/red/1.png"]}
    job.tasks[0] |= {"truth": {"0.png": "red", "1.png": "red"}}
    job.run()
    record = read_lines(job.out)[0]
    assert [row.get("truth") for row in record["predictions"]] == [None, None, "red"]
    assert record["unmatched_truth"] == ["0.png"]


def test_truth_matches_in_any_letter_case_and_accent_encoding_unless_that_is_ambiguous(job):
    images = {"rose\u0301": "images/red/0.png", "A": "images/blue/0.png", "a": "images/green/0.png"}
    truth = {"Images/Red/1.PNG": "ROS\u00c9", "images/blue/1.png": "A", "images/green/1.png": "a"}
    job.tasks[0] |= {"support": images, "target": [name.lower() for name in truth], "truth": truth}
    job.run()
    assert [(row["label"], row["truth"]) for row in read_lines(job.out)[0]["predictions"]] == [(x, x) for x in images]


def test_the_summary_stays_short_and_harmless(job):
    job.tasks += [{"id": f"\x1b[2J{number}"} for number in range(25)]
    outcome = job.run()
    assert "Failed tasks (25):\n  \\x1b[2J0: line 6" in outcome.out
    assert outcome.out.endswith("  and 15 more\n")


def test_an_unforeseen_failure_costs_one_task(job, monkeypatch):
    predict = Worker._predict

    def short_of_memory(worker, task):
        if len(task.targets) > 6:
            raise MemoryError("no room")
        return predict(worker, task)

    monkeypatch.setattr(Worker, "_predict", short_of_memory)
    job.tasks[0]["target"] = "images"
    assert "4 finished, 1 failed" in job.run().out
    assert read_lines(job.out)[0]["error"] == {"code": "internal", "message": "MemoryError: no room"}


def test_an_image_that_tasks_share_is_embedded_once(tmp_path, decoded):
    unseen = toy.write_bundle(tmp_path / "model", size=28)  # No other test has filled the cache for this size.
    tasks = write_lines(tmp_path / "tasks.jsonl", draw_tasks(tmp_path, 40, images=4))
    assert len(list(handful.run_batch(tasks, model=unseen, workers=8))) == 40
    assert len(decoded) == 12


def test_options_that_cannot_go_together(job):
    assert job.run("--server", "http://127.0.0.1:1", "--ray", "local").status == 2
    assert job.run("--workers", "0").status == 2
    with pytest.raises(handful.SettingsError, match="leave out ray"):
        handful.run_batch(job.file, server="http://127.0.0.1:1", ray="local")


@pytest.mark.parametrize(
    ("name", "text"), [("a.jsonl", ""), ("a.jsonl", "\n \n"), ("a.csv", "task,role,image,label\n"), ("folder", None)]
)
def test_the_function_refuses_a_path_without_tasks(toy_bundle, tmp_path, name, text):
    path = tmp_path / name
    path.mkdir() if text is None else path.write_text(text)
    with pytest.raises(handful.TaskError, match=name):
        list(handful.run_batch(path, model=toy_bundle))
    assert list(handful.run_batch([], model=toy_bundle)) == []
