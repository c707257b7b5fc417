"""`--classes` and `handful search`."""

import json
from pathlib import Path

import pytest

from tests import toy
from tests.clothes import NAMES, TRUTH, pile


def test_words_pick_the_model_that_reads_them(handful):
    pile().save("pile.features")
    Path("names.csv").write_text("label,text\n" + "".join(f"{name},{name}\n" for name in NAMES))
    by_option = handful(f"predict --format json pile.features --classes {','.join(NAMES)}")
    reply = json.loads(by_option.out)
    assert (by_option.status, reply["model"], reply["classes"]) == (0, "accurate", NAMES)
    assert sum(row["label"] == TRUTH[row["name"]] for row in reply["predictions"]) > 0.9 * len(TRUTH)
    assert handful("predict --format json names.csv pile.features").out == by_option.out
    found = json.loads(handful("search hat pile.features --count 3 --format json").out)
    assert [TRUTH[row["name"]] for row in found] == ["hat"] * 3


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("predict --classes red,blue target --model default", 1, "reads no words: use the model accurate"),
        ("predict --classes red,,blue target", 1, "class name number 2 is empty"),
        ("predict --classes=red,red target", 1, "'red' is repeated"),
        ("predict --classes red,blue", 2, "TARGET"),
        ("export --classes red,blue out.onnx --model default", 1, "reads no words"),
        ("search target", 2, "give words and photos"),
        ("search --like gone.png target", 1, "gone.png does not exist"),
    ],
)
def test_a_bad_command_says_why(handful, line, status, cause):
    ended = handful(line)
    assert (ended.status, ended.out, cause in ended.err) == (status, "", True)


def test_a_search_by_example_lists_the_best_and_what_it_skipped(handful, toy_task):
    toy.write(toy_task.target / "bad.png", toy.png("red")[:60])
    toy.write(toy_task.target / "=red.png", toy.png("red", 0))
    ended = handful("search --like support/red/0.png target --count 3 --format csv")
    header, *rows = [line.split(",") for line in ended.out.splitlines()]
    assert (header, rows[0][0], float(rows[0][1])) == (["name", "score"], "'=red.png", pytest.approx(1))
    assert [toy_task.truth[name] for name, _ in rows[1:]] == ["red", "red"]
    assert (ended.status, "skipped: target bad.png" in ended.err) == (1, True)
