"""The store's promises, in a folder and on a real S3 server."""

import errno
import hashlib
import io
import json
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import count
from uuid import uuid4

import pytest

import handful
from handful.core.errors import StoreError, UnknownClassifierError
from handful.wire.published import DamagedError, Reference
from handful_serving.settings import ServerSettings
from handful_serving.store.folder import Folder
from handful_serving.store.history import History
from handful_serving.store.records import Summary
from handful_serving.store.store import Author, Store, SupersededError, open_objects
from tests import toy
from tests.live_server import ROOT
from tests.programs import BUCKET

FIXTURE = ROOT / "tests/fixtures/store-v1"


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.programs)])
def place(request, tmp_path, monkeypatch):
    if request.param == "folder":
        return str(tmp_path / "store")
    for variable, value in request.getfixturevalue("s3").variables.items():
        monkeypatch.setenv(variable, value)
    return f"s3://{BUCKET}/{uuid4().hex}/store"


def opened(place, **limits):
    return Store(open_objects(str(place)), ServerSettings(**limits))


def anyone():
    return Author(None, uuid4().hex)


def publish(store, content, name="hats", author=None, base=None):
    facts = {"model": "default", "model_id": "0", "classes": ["a"], "examples": 1, "pile": 0, "accuracy": None}
    sha256, now = hashlib.sha256(content).hexdigest(), datetime.now(UTC)
    summary = Summary(created=now, published_by=None, file_bytes=len(content), sha256=sha256, **facts)
    author = author or anyone()
    return store.publish(name, io.BytesIO(content), summary, author, True, base).state.requests[author.request][0]


def content_of(store, version=None, name="hats"):
    number, file = store.history(name).find(version)
    reference = Reference(name, number)
    store.download(reference, file, store.summary(reference, file).sha256, into := io.BytesIO())
    return into.getvalue()


def files_in(folder):
    return sorted((folder / "classifiers/hats/files").iterdir())


def test_eight_publishers_get_a_version_each(place):
    def publisher(number):
        store = opened(place)  # Each is as another process: they share no lock.
        return [(publish(store, content), content) for content in (b"%d-%d" % (number, each) for each in range(3))]

    with ThreadPoolExecutor(8) as pool:
        published = sorted(pair for pairs in pool.map(publisher, range(8)) for pair in pairs)
    assert published == [(version, content_of(opened(place), version)) for version in range(1, 25)]


def test_a_large_file_comes_back_whole_and_goes_with_its_name(place):
    store, content = opened(place), os.urandom(17 << 20)
    assert (store.names(), publish(store, content), store.names()) == ([], 1, ["hats"])
    assert content_of(store) == content
    store.change("hats", History.unpublished, anyone())
    assert open_objects(place).files("classifiers/hats/files") == {}
    assert publish(opened(place), b"again") == 2


def test_a_follower_sees_each_change(place):
    publish(store := opened(place), b"one")
    known = opened(place).history("hats")
    assert store.follow(known) is known
    publish(store, b"two")
    assert (known := store.follow(known)).current == 2
    store.change("hats", lambda history: history.promoted(1), anyone())
    assert store.follow(known).current == 1


def test_a_repeated_request_and_an_outdated_edit_leave_nothing(place):
    store, author = opened(place), anyone()
    assert [publish(store, b"one", author=author), publish(store, b"two"), publish(store, b"one", author=author)] == [
        1,
        2,
        1,
    ]
    with pytest.raises(SupersededError):
        publish(store, b"edited", base=1)
    assert (content_of(store), len(open_objects(place).files("classifiers/hats/files"))) == (b"two", 4)


def test_the_limits_count_only_what_is_published(place):
    store = opened(place, max_versions=2, max_classifiers=2)
    assert [publish(store, b"", name) for name in ("hats", "hats", "bags")] == [1, 2, 1]
    for name, limit in {"hats": "HANDFUL_MAX_VERSIONS", "coats": "HANDFUL_MAX_CLASSIFIERS"}.items():
        with pytest.raises(handful.LimitError, match=limit):
            publish(store, b"", name)
    store.change("hats", lambda history: history.without_version(1), anyone())
    store.change("bags", History.unpublished, anyone())
    assert [publish(store, b"", name) for name in ("hats", "coats")] == [3, 1]


@pytest.mark.programs
@pytest.mark.parametrize(("bucket", "secret"), [(BUCKET, "not-the-secret"), ("No_Such", None)])
def test_a_wrong_bucket_or_secret_is_a_store_error(s3, monkeypatch, bucket, secret):
    for variable, value in (s3.variables | ({"AWS_SECRET_ACCESS_KEY": secret} if secret else {})).items():
        monkeypatch.setenv(variable, value)
    with pytest.raises(StoreError, match=r"^the S3 store cannot be") as raised:
        publish(opened(f"s3://{bucket}"), b"one")
    assert s3.url not in str(raised.value)


def test_a_commit_whose_reply_is_lost_counts_once(tmp_path, monkeypatch):
    publish(store := opened(tmp_path), b"one")
    create = Folder.create
    monkeypatch.setattr(Folder, "create", lambda *arguments: create(*arguments) and False)  # As after S3's own retry.
    assert (publish(store, b"two"), list(store.history("hats").state.versions)) == (2, [1, 2])
    assert content_of(store) == b"two"


def test_a_store_that_ignores_conditions_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(Folder, "create", lambda self, key, data: self.put(key, io.BytesIO(data)) or True)
    with pytest.raises(StoreError, match="ignores conditional writes"):
        publish(opened(tmp_path), b"one")


def fail_at(monkeypatch, step, fail):
    """`fail` runs in place of the file system call of that number."""
    steps = count()

    def counted(call):
        return lambda *arguments, **options: (fail if next(steps) == step else call)(*arguments, **options)

    for module, function in [(os, "fsync"), (os, "link"), (os, "replace"), (os, "unlink"), (shutil, "copyfileobj")]:
        monkeypatch.setattr(module, function, counted(getattr(module, function)))


def test_a_kill_at_any_step_leaves_the_old_version_or_the_new(tmp_path, monkeypatch):
    seen = []
    for step in count():
        publish(store := opened(tmp_path / str(step)), b"old")
        if not (child := os.fork()):
            try:
                fail_at(monkeypatch, step, lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL))
                publish(store, b"new")
            finally:
                os._exit(0)
        if not os.waitpid(child, 0)[1]:
            break
        seen.append(content_of(store := opened(tmp_path / str(step))))
        for path in files_in(tmp_path / str(step)):
            os.utime(path, (0, time.time() - 2 * 24 * 60 * 60))
        last = publish(store, b"later")
        assert (last, len(files_in(tmp_path / str(step)))) == ({b"old": 2, b"new": 3}[seen[-1]], 2 * last)
    assert seen == sorted(seen, reverse=True) and set(seen) == {b"old", b"new"}


def test_a_full_disk_at_any_step_leaves_the_old_version_or_the_new(tmp_path):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    for step in count():
        publish(store := opened(tmp_path / str(step)), b"old")
        with pytest.MonkeyPatch.context() as patch:
            fail_at(patch, step, full)
            try:
                publish(store, b"new")
                break
            except StoreError as error:
                assert "no space left on device" in str(error)
        versions = store.history("hats").state.versions
        assert [content_of(store, each) for each in versions] == [b"old", b"new"][: len(versions)]
        assert len(files_in(tmp_path / str(step))) == 2 * len(versions)
    assert step > 10


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data.replace(b'"current": 2', b'"current": 1')])
def test_a_damaged_history_keeps_its_other_versions_and_its_numbers(tmp_path, damage):
    store = opened(tmp_path)
    assert [publish(store, content) for content in (b"one", b"two")] == [1, 2]
    newest = tmp_path / "classifiers/hats/history/0000000002.json"
    newest.write_bytes(damage(newest.read_bytes()))
    for version in (None, 2):
        with pytest.raises(DamagedError, match=r"hats/history/0000000002\.json.*hats@2"):
            content_of(store, version)
    assert content_of(store, 1) == b"one"
    store.change("hats", lambda history: history.promoted(1), anyone())
    assert (content_of(store), publish(store, b"three")) == (b"one", 3)


def test_a_folder_that_has_gone_is_not_taken_for_an_empty_store(tmp_path, monkeypatch):
    monkeypatch.setattr("handful_serving.store.store.MARKER_SECONDS", 0)
    publish(store := opened(tmp_path / "mounted"), b"one")
    known = store.history("hats")
    (tmp_path / "mounted").rename(tmp_path / "away")
    for call in (
        store.names,
        lambda: publish(store, b"two"),
        lambda: store.history("hats"),
        lambda: store.follow(known),
    ):
        with pytest.raises(StoreError, match="has lost its"):
            call()


def test_reading_makes_no_folder_and_writing_a_private_one(tmp_path):
    with pytest.raises(UnknownClassifierError):
        content_of(store := opened(tmp_path / "store"))
    assert not (tmp_path / "store").exists()
    publish(store, b"one")
    assert (tmp_path / "store").stat().st_mode & 0o077 == 0


def test_the_default_store_is_in_the_users_data_directory(tmp_path, monkeypatch):
    monkeypatch.delenv("HANDFUL_STORE")
    monkeypatch.setattr("handful_serving.settings.user_data_path", lambda name, appauthor: tmp_path / name)
    assert ServerSettings.from_environment().store == str(tmp_path / "handful/store")


@pytest.mark.parametrize("place", ["gs://bucket", "s3://", "https://example.org/store", "s3:/bucket"])
def test_another_kind_of_address_is_refused(place, monkeypatch):
    monkeypatch.setenv("HANDFUL_STORE", place)
    with pytest.raises(handful.SettingsError, match="s3://bucket/prefix"):
        ServerSettings.from_environment()


def test_version_1_opens_whole_and_goes_on(tmp_path, toy_model):
    store = opened(shutil.copytree(FIXTURE, tmp_path / "store"))
    history = store.history("colours")
    assert (store.names(), history.current, list(history.state.versions)) == (["colours", "gone"], 1, [1, 2])
    for version, classes in {1: ["blue", "red"], 2: ["blue", "red", "green"]}.items():
        result = toy_model.adapt(content_of(store, version, "colours")).predict([toy.png(each, 9) for each in classes])
        assert result.labels == store.summary(Reference("colours"), history.find(version)[1]).classes == classes
    assert [publish(store, b"", name) for name in store.names()] == [3, 2]


@pytest.mark.parametrize("file", ["handful-store.json", "classifiers/colours/history/0000000003.json"])
def test_a_newer_format_is_refused_by_name(tmp_path, file):
    store = opened(folder := shutil.copytree(FIXTURE, tmp_path / "store"))
    (folder / file).write_text(json.dumps({"format_version": 2}))
    for call in (lambda: store.history("colours"), lambda: publish(store, b"", "colours")):
        with pytest.raises(StoreError, match=r"format version 2, and this handful reads up to 1: upgrade"):
            call()
