import csv
import io
import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from handful.core.shared_memory import shared_memory
from handful.wire.protocol import to_reply
from tests import toy
from tests.live_server import live_server

COMMAND = [sys.executable, "-c", "from handful.cli import main; main()"]


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_the_table_the_csv_and_the_json_hold_the_local_answer(handful, toy_model, toy_task):
    expected = toy_model.adapt_and_predict(toy_task.support, toy_task.target)
    table = handful("predict support target --device cpu")
    assert table.status == 0
    assert table.err.splitlines()[1:] == ["6 targets: blue 2, green 2, red 2 (model default on cpu)"]
    assert dict(line.split()[:2] for line in table.out.splitlines()[1:]) == toy_task.truth
    assert json.loads(handful("predict support target --device cpu --format json").out) == to_reply(expected)
    rows = list(csv.DictReader(io.StringIO(handful("predict support target --device cpu --format CSV").out)))
    assert [float(row["p(blue)"]) for row in rows] == pytest.approx(expected.probabilities[:, 0], abs=1e-6)


def test_a_bad_target_is_skipped_and_listed(handful, toy_task):
    toy.write(toy_task.target / "cut.png", toy.png("red")[:200])
    ended = handful("predict support target --sort-into sorted")
    assert ended.status == 1 and "skipped: target cut.png is cut short" in ended.err
    assert len(ended.out.splitlines()) == 8 and len(files_in(toy_task.target.parent / "sorted")) == 6


def test_notes_that_a_wildcard_swept_up_are_no_targets(handful, toy_task):
    toy.write(toy_task.target / "notes.txt", b"from the loft")
    ended = handful("predict support target/notes.txt target/red-4.png support/blue")
    assert ended.status == 0 and len(ended.out.splitlines()) == 5
    assert "warning: left out 1 item in the targets: target/notes.txt (not an image)" in ended.err


def test_videos_and_broken_links_are_named_and_leave_the_exit_status(handful, toy_task):
    toy.write(toy_task.target / "clip.mp4", b"\0\0\0\x18ftypmp42")
    (toy_task.target / "latest").symlink_to("latest")
    for targets in (["target"], [f"target/{path.name}" for path in toy_task.target.iterdir()]):
        ended = handful("predict support", *targets)
        assert (ended.status, len(ended.out.splitlines())) == (0, 7)
        assert all(words in ended.err for words in ("clip.mp4", "a video", "latest", "a broken link"))


def test_our_csv_opens_in_excel_and_once_corrected_there_is_a_support(handful, toy_task, monkeypatch):
    (toy_task.support / "red").rename(toy_task.support / "+ve")
    (toy_task.target / "red-4.png").rename(toy_task.target / "-été.png")
    toy.write(toy_task.target / "empty.png", b"")
    piped = handful("predict support target --format csv").out
    table = toy_task.target.with_name("labels.csv")
    with table.open("w") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", file)
        handful("predict support target --format csv")
    assert piped.startswith("name,label") and table.read_bytes() == piped.encode("utf-8-sig")

    rows = list(csv.reader(io.StringIO(piped.replace(",green,", ",vert,"))))
    with table.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows(
            [*row[:2], *(cell.replace(".", ",") for cell in row[2:])] for row in rows
        )
    ended = handful("predict labels.csv support/+ve support/green --format json")
    assert [row["label"] for row in json.loads(ended.out)["predictions"]] == ["+ve"] * 3 + ["vert"] * 3
    assert "left out 1 row of labels.csv with no label" in ended.err and "are read from target" in ended.err


def test_doubtful_support_is_warned_of(handful, toy_task):
    toy.write(toy_task.support / "blue" / "stray.png", toy.png("red", 50))
    ended = handful("predict support target")
    assert ended.status == 0 and "warning: support image blue/stray.png looks mislabelled" in ended.err


@pytest.mark.parametrize("link", [False, True])
def test_rows_for_review_are_kept_and_sorted_apart(handful, toy_task, link):
    between = (toy.pixels("blue", 9) // 2 + toy.pixels("green", 9) // 2).astype("uint8")
    toy.write(toy_task.target / "day 2" / "between.png", toy.encode(between))
    toy.write(toy_task.target / "stranger.png", toy.png("yellow"))
    line = "predict support target --min-confidence 0.95 --max-unknown 0.6 --format csv --sort-into out"
    rows = {row["name"]: row for row in csv.DictReader(io.StringIO(handful(line + " --link" * link).out))}
    marks = {name: row["review"] for name, row in rows.items() if row["review"]}
    assert marks == {"day 2/between.png": "unsure", "stranger.png": "unknown"}

    out = toy_task.target.parent / "out"
    unsure = f"_unsure/{rows['day 2/between.png']['label']}/day 2/between.png"
    sure = [f"{label}/{name}" for name, label in toy_task.truth.items()]
    assert files_in(out) == ["_unknown/stranger.png", unsure, *sure]
    assert (out / unsure).read_bytes() == toy.encode(between) and (out / unsure).is_symlink() == link
    assert len(files_in(toy_task.target)) == 8


def test_a_zip_can_be_sorted(handful, toy_task):
    shutil.make_archive("pile", "zip", ".", "target")
    assert handful("predict support pile.zip --sort-into out").status == 0
    assert files_in(toy_task.target.parent / "out") == [f"{label}/{name}" for name, label in toy_task.truth.items()]


def test_features_files_stand_for_their_images(handful, toy_task):
    assert handful("embed support s.features").status == handful("embed target t.features").status == 0
    assert handful("predict s.features t.features") == handful("predict support target")
    assert handful("check s.features") == handful("check support")
    assert len(handful("predict support t.features support/blue").out.splitlines()) == 10
    ended = handful("predict support t.features --sort-into sorted")
    assert (ended.status, ended.out) == (1, "") and "has no image to sort" in ended.err
    assert not (toy_task.target.parent / "sorted").exists()


def test_names_cannot_steer_the_terminal(handful, toy_task):
    toy.write(toy_task.target / "[red]\x1b[2J\n.png", b"")
    ended = handful("predict support target")
    assert r"[red]\x1b[2J\n.png" in ended.out and r"[red]\x1b[2J\n.png" in ended.err
    assert "\x1b" not in ended.out + ended.err


@pytest.mark.parametrize(("option", "kept"), [("", True), ("--no-cache", False)])
def test_features_go_to_disk_unless_refused(handful, tmp_path, monkeypatch, option, kept):
    monkeypatch.setenv("HANDFUL_CACHE", str(tmp_path / "cache"))
    shared_memory.cache_clear()
    assert handful(f"predict support target {option}").status == 0
    assert (tmp_path / "cache" / "features").exists() == kept


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("nowhere target", "the support nowhere does not exist"),
        ("support target nowhere", "the target nowhere does not exist"),
        ("target support", "has no class folders"),
        ("support target --model nope", "no model called 'nope'"),
        ("support target --model ./target", "is not a model bundle"),
        ("support target --sort-into support", "support is in use"),
        ("support target --sort-into target/sorted", "is inside target"),
        ("support target --sort-into target/red-4.png/out", "inside target"),
        ("support support/red --sort-into target/red-4.png/out", "cannot be made"),
    ],
)
def test_a_mistake_gets_one_line(handful, line, cause):
    ended = handful(f"predict {line}")
    assert (ended.status, ended.out, ended.err.count("\n")) == (1, "", 1)
    assert ended.err.startswith("error: ") and cause in ended.err


@pytest.mark.parametrize("options", ["--link", "--min-confidence 80", "--max-unknown nan", "--format xml"])
def test_bad_usage_ends_with_2(handful, options):
    assert handful(f"predict support target {options}").status == 2


def test_models_are_listed_and_a_damaged_one_is_reported(handful, toy_model, toy_models, tmp_path, monkeypatch):
    toy.write_bundle(tmp_path / "more" / "paper", ways=5, shots=1)
    (toy.write_bundle(tmp_path / "more" / "broken") / "adapt.onnx").unlink()
    monkeypatch.setenv("HANDFUL_MODELS", f"{toy_models}{os.pathsep}{tmp_path / 'more'}")
    ended = handful("models")
    assert ended.out.splitlines()[1].split()[:3] == ["default", toy_model.model_id, "any"]
    assert "5-way 1-shot" in ended.out
    assert ended.status == 1 and "broken is damaged: adapt.onnx is missing" in ended.err


def test_models_for_use_come_first_and_those_for_research_say_so(handful, monkeypatch):
    monkeypatch.delenv("HANDFUL_MODELS")
    rows = [(line.split()[0], "For research" in line) for line in handful("models").out.splitlines()[1:]]
    assert rows[:4] == [("default", False), ("fast", False), ("accurate", False), ("detail", False)]
    assert dict(rows[4:]) == {"caml": True, "sca": True, "sca-omniglot-5w1s": True}


def test_a_terminal_shows_progress_and_a_closed_pipe_still_sorts(handful, toy_task):
    screen, terminal = pty.openpty()
    arguments = [*COMMAND, "predict", "support", "target", "--sort-into", "out"]
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as run:
        run.stdout.close()
    shown = os.read(screen, 1 << 16).decode(errors="replace")
    os.close(screen), os.close(terminal)
    assert "Labelling" in shown and "Error" not in shown
    assert len(files_in(toy_task.target.parent / "out")) == 6


def test_a_server_gives_the_local_output_and_one_that_is_down_gets_one_line(handful, toy_task, toy_models, tmp_path):
    toy.write(toy_task.target / "empty.png", b"")
    with live_server(tmp_path / "server", HANDFUL_MODELS=toy_models, HANDFUL_DEVICE="cpu") as server:
        remote = handful(f"predict support target --format json --model other --sort-into out --server {server.url}")
        assert handful(f"models --server {server.url}").out == handful("models").out
    local = handful("predict support target --format json --model other --device cpu")
    assert (remote.status, remote.out) == (1, local.out)
    assert len(files_in(toy_task.target.parent / "out")) == 6

    down = handful(f"predict support target --server {server.url}")
    assert (down.status, down.err.count("\n")) == (1, 2) and "cannot reach a server" in down.err.splitlines()[1]


def test_with_one_class_sorting_parts_the_unlike_from_the_rest(handful):
    for number, image in enumerate(toy.support(["red"], shots=8)["red"]):
        toy.write(Path(f"good/red/{number}.png"), image)
    ended = handful("predict good target --sort-into sorted")
    assert ended.status == 0 and "6 targets: 4 unlike red" in ended.err
    assert sorted(path.name for path in Path("sorted/red").iterdir()) == ["red-4.png", "red-5.png"]
    assert len(list(Path("sorted/_unknown").iterdir())) == 4
    assert "so no label can be wrong" in handful("check good").err


@pytest.mark.parametrize("command", ["predict support target", "check support"])
def test_a_command_says_what_it_read(handful, toy_task, command):
    toy.write(toy_task.support / "no_label" / "1.png", toy.png("red", 50))
    left_out, read, *_ = handful(command).err.splitlines()
    assert left_out == "warning: left out 1 image in support with no class folder: no_label/1.png"
    assert read == "Read 9 examples of 3 classes: blue (3), green (3), red (3)"
