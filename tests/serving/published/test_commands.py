"""The commands, and batch tasks that name a published classifier."""

import json

import pytest

from handful import run_batch
from tests import toy
from tests.sdk.batch.tools import read_lines, write_lines
from tests.sdk.cli.conftest import handful
from tests.serving.published.tools import OTHERS

__all__ = ["handful"]


@pytest.fixture
def run(handful, server):
    return lambda line: handful(f"{line} --server {server.url}")


def test_publish_prints_the_version_and_reports_both_accuracies(run, name, toy_task):
    assert run(f"publish {name} support").out == "1\n"
    toy.write(toy_task.support / "blue/wrong.png", toy.png("red", 50))
    ended = run(f"publish {name} support --no-promote")
    assert (ended.status, ended.out) == (0, "2\n")
    assert f"Published {name}@2 (10 examples of 3 classes, model default): cross-validated accuracy 90.0%" in ended.err
    assert (
        f"Still current: {name}@1 (9 examples of 3 classes, model default): cross-validated accuracy 100" in ended.err
    )
    assert "blue/wrong.png looks mislabelled" in ended.err


def test_the_commands_add_remove_promote_list_and_unpublish(run, client, name, toy_task, toy_models):
    client.adapt(toy_task.support, model="other").save("saved.handful")
    toy.write(toy_task.support.parent / "more/black/0.png", toy.png("black"))
    toy.write(toy_task.support.parent / "more/blue/9.png", toy.png("blue", 9))
    for line in ("saved.handful", "more --add --remove red/0.png", "--remove red/1.png --remove red/2.png"):
        assert run(f"publish {name} {line}").status == 0
    assert [run(line).status for line in (f"promote {name} 1", f"promote {name}@2", f"unpublish {name}@1")] == [0] * 3
    listed = json.loads(run(f"classifiers {name} --format json").out)
    facts = [(each["version"], each["current"], each["examples"], each["model"]) for each in listed]
    assert facts == [(2, True, 10, "other"), (3, False, 8, "other")]
    assert run(f"classifiers {name}").out.splitlines()[1].endswith("current")
    assert [name, "2", "2"] in [line.split() for line in run("classifiers").out.splitlines()]
    assert (run(f"unpublish {name}").status, run(f"classifiers {name}").status) == (0, 1)


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("publish hats", 2, "give the examples"),
        ("publish hats support --remove a", 2, "needs --add"),
        ("publish Hats support", 1, "cannot name a classifier"),
        ("promote hats", 2, "give the version"),
        ("predict absent target", 1, "does not exist here, and the server has no classifier called 'absent'"),
        ("predict absent@2 target --model other", 2, "has its own"),
    ],
)
def test_a_mistake_is_one_clear_error(run, line, status, words):
    ended = run(line)
    assert (ended.status, words in ended.err, ended.out) == (status, True, ""), ended.err


def test_a_name_is_a_support_unless_a_path_has_it(run, client, name, toy_task):
    client.publish(name, toy_task.support)
    client.publish(name, OTHERS)

    def version(support):
        return json.loads(run(f"predict {support} target --format json").out).get("classifier_version")

    assert [version(name), version(f"{name}@1")] == [2, 1]
    assert run(f"predict {name}@1 target --sort-into sorted").status == 0
    assert sorted(path.name for path in toy_task.support.parent.glob("sorted/*/")) == list(toy.CLASSES)
    toy_task.support.rename(toy_task.support.with_name(name))
    assert [version(name), version(f"{name}@current")] == [None, 2]


def test_a_batch_keeps_to_one_version_and_resumes_by_it(run, server, client, name, toy_task):
    client.publish(name, toy_task.support, model="other")
    truth = {image: label.upper() for image, label in toy_task.truth.items()}
    supports = {"current": name, "pinned": f"{name}@1", "own": "support", "lost": f"{name}@9"}
    tasks = [{"id": key, "support": each, "target": "target", "truth": truth} for key, each in supports.items()]
    write_lines(toy_task.support.with_name("tasks.jsonl"), tasks)
    out = toy_task.support.with_name("out.jsonl")

    def versions(records):
        return [record.get("classifier_version") for record in records]

    assert "3 finished, 1 failed" in run("batch tasks.jsonl out.jsonl").out
    assert (versions(records := read_lines(out)), records[0]["accuracy"]["value"]) == ([1, 1, None, None], 1)
    assert f"{name}@9 is neither a path nor a classifier" in records[3]["error"]["message"]
    assert "(3 by an earlier run)" in run("batch tasks.jsonl out.jsonl").out
    client.publish(name, OTHERS)
    assert "(2 by an earlier run)" in run("batch tasks.jsonl out.jsonl").out
    assert versions(read_lines(out)) == [2, 1, None, None]

    def with_a_rollback_between():
        yield tasks[0]
        client.promote(name, 1)
        yield tasks[0] | {"id": "later"}

    assert versions(run_batch(with_a_rollback_between(), server=server.url)) == [2, 2]
    out.with_name("tasks.csv").write_text(f"task,role,image,label\na,classifier,{name},\na,target,target,\n")
    assert versions(run_batch("tasks.csv", server=server.url)) == [1]
