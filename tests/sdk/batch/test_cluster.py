import ipaddress
import os
import socket

import psutil
import pytest

import handful
from tests import toy
from tests.live_server import wait_until
from tests.sdk.batch.tools import count_lines, read_lines, wait_for_lines, write_lines

ray = pytest.importorskip("ray")
ray_session = pytest.importorskip("handful.batch.ray_session").ray_session


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_a_local_cluster_that_loses_a_worker_gives_the_local_output(long_job, start):
    process = start(long_job.file, long_job.out, "--ray", "local")
    wait_for_lines(process, long_job.out, 10)
    driver = psutil.Process(process.pid)
    driver.suspend()
    family = driver.children(recursive=True)
    commands = {member: " ".join(member.cmdline()) for member in family}
    sockets = [each for member in [driver, *family] for each in member.net_connections()]
    next(member for member in family if commands[member].startswith("ray::Actor")).kill()
    assert count_lines(long_job.out) < 300
    driver.resume()

    assert process.wait(180) == 0, process.communicate()
    assert long_job.out.read_bytes() == long_job.expected
    assert sockets
    assert all(is_loopback(each.laddr.ip) for each in sockets)
    assert not any("dashboard.py" in command for command in commands.values())
    wait_until(lambda: not any(member.is_running() and member.status() != psutil.STATUS_ZOMBIE for member in family))


def test_a_wrong_address_is_refused_at_once(job):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "cannot join a Ray cluster" in job.run("--ray", f"127.0.0.1:{deaf.getsockname()[1]}").err


class TestARunningCluster:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def address(cls, tmp_path_factory):
        """Its workers die of the image `fatal.png`, as one would that runs out of memory."""
        hook = "lambda event, about: event == 'open' and str(about[0]).endswith('fatal.png') and os._exit(1)"
        site = tmp_path_factory.mktemp("site")
        (site / "sitecustomize.py").write_text(f"import os, sys; sys.addaudithook({hook})")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
            with ray_session("local", cores=1):
                yield ray.get_runtime_context().gcs_address

    def test_a_task_that_kills_every_worker_fails_alone(self, job, tmp_path):
        job.tasks[1]["target"].append(toy.write(tmp_path / "fatal.png", toy.png("red", 99)).name)
        records = list(handful.run_batch(write_lines(job.file, job.tasks), ray="auto"))
        expected = list(handful.run_batch(job.file))
        assert "its Ray worker died 4 times" in records.pop(1)["error"]["message"]
        assert records == [expected[0], *expected[2:]]

    def test_the_command_joins_it_with_its_own_limits_and_more_workers_than_fit(self, address, job, start, monkeypatch):
        monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Keeps the joining process on loopback too.
        monkeypatch.setenv("HANDFUL_MAX_SUPPORT_IMAGES", "6")
        job.tasks[1]["support"] = "images"
        process = start(write_lines(job.file, job.tasks), job.out, "--ray", address, "--workers", 2)
        assert "4 finished, 1 failed" in process.communicate(timeout=180)[0]
        assert read_lines(job.out) == list(handful.run_batch(job.file))

    def test_a_damaged_model_stops_the_batch_and_the_cluster_stays(self, job, tmp_path):
        damaged = toy.write_bundle(tmp_path / "model")
        (damaged / "adapt.onnx").write_bytes(b"")
        assert "adapt.onnx does not match its checksum" in job.run("--ray", "auto", "--model", damaged).err
        assert ray.is_initialized()

    def test_a_gpu_cannot_be_named(self, job):
        with pytest.raises(handful.SettingsError, match="Ray gives each worker its GPU"):
            handful.run_batch(job.file, ray="auto", device="cuda:1")
