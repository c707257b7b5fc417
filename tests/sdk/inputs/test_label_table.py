import shutil

import pytest

from handful import ImageError, TaskError
from handful.inputs import read_support
from tests import toy

OURS = "name,label,source,confidence\n1.png,red,person,\nday 2/2.png,blue,person,\n"


def write_pile(folder, seed=0):
    return [toy.write(folder / name, toy.png("red", seed + n)) for n, name in enumerate(["1.png", "day 2/2.png"])]


def files(support):
    return [source.open().read() for source in support.sources]


@pytest.fixture(autouse=True)
def empty_working_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def test_a_csv_gives_the_support_of_the_folder(toy_task, settings):
    lines = [f"support\\{path.parent.name}\\{path.name};{path.parent.name}" for path in toy_task.support.glob("*/*")]
    table = toy.write(toy_task.support.parent / "labels.csv", "\r\n".join(["Image;Label", *sorted(lines)]).encode())
    support, twin = read_support(table, settings), read_support(toy_task.support, settings)
    assert support.labels == twin.labels
    assert [source.content for source in support.sources] == [source.content for source in twin.sources]
    assert support.sources[0].name == "support/blue/0.png"


@pytest.mark.parametrize(
    ("row", "error", "cause"),
    [("gone.png,red", ImageError, "line 2: there is no file"), (",red", TaskError, "line 2: the image is empty")],
)
def test_a_bad_row_is_named_by_its_line(tmp_path, settings, row, error, cause):
    with pytest.raises(error, match=cause):
        read_support(toy.write(tmp_path / "labels.csv", f"image,label\n{row}".encode()), settings)


@pytest.mark.parametrize("pile", ["out", "out/pile", "out/photos/2024/may", "work", "work/pile"])
@pytest.mark.parametrize("zipped", [False, True])
def test_our_table_finds_its_pile(tmp_path, settings, caplog, pile, zipped):
    paths = write_pile(tmp_path / ("elsewhere" if zipped else pile))
    if zipped:
        shutil.make_archive(tmp_path / pile / "pile", "zip", tmp_path / "elsewhere")
    toy.write(tmp_path / "out" / "another" / "1.png", toy.png("blue"))
    toy.write(tmp_path / "out" / "broken.zip", b"PK")
    support = read_support(toy.write(tmp_path / "out" / "labels.csv", OURS.encode()), settings)
    assert (support.labels, files(support)) == (["red", "blue"], [path.read_bytes() for path in paths])
    assert ("its images are read from" in caplog.text) == (zipped or pile != "out")


def test_two_piles_with_the_same_names_need_a_folder_column_unless_they_are_copies(tmp_path, settings):
    paths = write_pile(tmp_path / "monday")
    write_pile(tmp_path / "copy")
    table = toy.write(tmp_path / "labels.csv", OURS.encode())
    assert files(read_support(table, settings)) == [path.read_bytes() for path in paths]
    write_pile(tmp_path / "tuesday", seed=5)
    with pytest.raises(TaskError, match=r"several folders .*monday.*tuesday.*a column called folder"):
        read_support(table, settings)
    table.write_text("name,label,folder\n1.png,red,monday\nday 2/2.png,blue,monday\n")
    assert [source.content for source in read_support(table, settings).sources] == paths


def test_a_missing_image_is_named_in_the_pile_that_has_the_others(tmp_path, settings):
    write_pile(tmp_path / "pile")
    with pytest.raises(ImageError, match=r"line 4: there is no file .*pile.3\.png; save the table in the folder"):
        read_support(toy.write(tmp_path / "labels.csv", f"{OURS}3.png,red".encode()), settings)


def test_each_task_of_a_batch_has_its_own_pile(tmp_path, settings):
    paths = [write_pile(tmp_path / "tasks" / task / "target", seed)[0] for seed, task in enumerate("ab")]
    text = "task,name,label,truth,error\na,1.png,red,,\nb,1.png,blue,,\nc,,,,the support has no images\n"
    support = read_support(toy.write(tmp_path / "out.csv", text.encode()), settings)
    assert [(source.name, source.content) for source in support.sources] == [
        ("a/1.png", paths[0]),
        ("b/1.png", paths[1]),
    ]


def test_accents_in_either_form_find_their_file_and_a_nul_makes_no_class(tmp_path, settings):
    files = [tmp_path / name for name in ("caf\u00e9.png", "the\u0301.png", "c.png")]
    for file in files:
        toy.write(file, toy.png("red"))
    toy.write(tmp_path / "t.csv", "image,label\ncafe\u0301.png,a\0\nth\u00e9.png,b\nc.png,a\n".encode())
    support = read_support(tmp_path / "t.csv", settings)
    assert ([source.content for source in support.sources], support.labels) == (files, ["a", "b", "a"])
