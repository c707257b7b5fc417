"""Send a real server the heaviest requests that its default limits allow. Exits with 1 if it misses a bar. Linux only.

    python -m benchmarks.worst_cases [--only WORDS]

One worker answers all the cases, with four models loaded and its caches filling up. Each case runs to its end, for the
worker's peak memory. It is then sent again and abandoned halfway, for the time until the work stops. Random features
and repeated or tiny images stand for photos wherever they take the same path.
"""

import argparse
import io
import socket
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import tifffile
from PIL import Image

import handful
from handful.features.file import write_rows
from handful.features.rows import HeldRow
from handful.inputs.classifier_file import Example, Index, write_classifier
from tests import toy
from tests.live_server import ROOT, LiveServer, live_server, wait_until
from tests.serving.forms import file, open_request, support_parts, text, zipped

MOST_BYTES = 2 * 10**9
MOST_STOP_SECONDS = 2
MODELS = ("default", "fast", "accurate", "detail")
PHOTOS = sorted((ROOT / "examples" / "clothing" / "support").glob("*/*"))[:10]
FRAME = file("target", "frame.png", toy.png("red"))


@dataclass(frozen=True)
class Case:
    name: str
    model: str
    route: str
    parts: Callable[[int], list]
    """From a seed, so that the second request finds nothing of the first in a cache."""
    status: int = 200
    callers: int = 1


@cache
def some_features(model: str) -> handful.Features:
    return handful.load(model, "cpu").embed(PHOTOS)


def mixes(model: str, count: int, seed: int) -> np.ndarray:
    shares = np.random.default_rng(seed).dirichlet([0.2] * len(PHOTOS), count).astype(np.float32)
    return shares @ np.asarray(some_features(model))


def classifier(model: str, count: int, classes: int, seed: int) -> tuple:
    record = some_features(model).record
    examples = [Example(name=str(number), label=number % classes) for number in range(count)]
    index = Index(
        model=model,
        model_id="",
        embedder=record.fingerprint,
        embedder_record=record,
        doubtful_support=[],
        examples=examples,
    )
    return file("classifier", "large.handful", write_classifier(index, [], mixes(model, count, seed)))


def features(model: str, count: int, seed: int) -> tuple:
    record, data = some_features(model).record, io.BytesIO()
    rows = ((str(number), HeldRow(row, record)) for number, row in enumerate(mixes(model, count, seed + 1000)))
    write_rows(data, record, rows, {})
    return file("target", "pile.features", data.getvalue())


def repeated(field: str, count: int, images: list[bytes], classes: int = 1) -> tuple:
    members = {f"{number % classes}/{number}.png": images[number % len(images)] for number in range(count)}
    return file(field, "images.zip", zipped(members))


def tiny(count: int, seed: int) -> list[bytes]:
    return [toy.png("red", count * seed + number, (4, 4)) for number in range(count)]


def noise(seed: int) -> list[bytes]:
    """Small files whose enlarged copies in a classifier are as large as a photo's."""
    images = np.random.default_rng(seed).integers(256, size=(10, 96, 96, 3), dtype=np.uint8)
    return [encoded(Image.fromarray(image), "JPEG") for image in images]


def encoded(image: Image.Image, kind: str, **options: object) -> bytes:
    image.save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


def huge_png(side: int, seed: int) -> tuple:
    """Transparent and turned, so that the decoder copies it."""
    (exif := Image.Exif())[0x0112] = 6
    image = Image.new("RGBA", (side, side), (seed, 9, 9, 99))
    return file("target", "huge.png", encoded(image, "PNG", compress_level=1, exif=exif))


def huge_tiff(side: int, seed: int) -> tuple:
    values = np.zeros((side, side, 4), np.uint16)
    values[::50] = 200 + seed
    tifffile.imwrite(data := io.BytesIO(), values, photometric="rgb", compression="zlib", compressionargs={"level": 1})
    return file("target", "huge.tif", data.getvalue())


def crowded_zip(seed: int) -> tuple:
    return file(
        "target", "a.zip", zipped({f"{number}.txt": b"" for number in range(99_000)} | {"a.png": tiny(1, seed)[0]})
    )


def cases() -> Iterator[Case]:
    predict, few = "/adapt_and_predict", support_parts(shots=1)
    yield Case("10,000 images in a ZIP", "detail", "/embed", lambda n: [repeated("target", 10_000, tiny(1, n))], 413)
    yield Case("1,350 images in a ZIP", "detail", "/embed", lambda n: [repeated("target", 1350, tiny(2, n))])
    yield Case("10,000 images in a ZIP", "accurate", "/embed", lambda n: [repeated("target", 10_000, tiny(2, n))])
    yield Case("256 different examples", "detail", "/adapt", lambda n: [repeated("support", 256, tiny(256, n), 2)])
    for model in (*MODELS[:3], "sca", "caml"):
        yield Case(
            "5,000 examples in 500 classes, 4,800 targets",
            model,
            predict,
            lambda n, model=model: [classifier(model, 5000, 500, n), features(model, 4800, n)],
        )
    yield Case(
        "500 classes, 9,300 targets",
        "accurate",
        predict,
        lambda n: [classifier("accurate", 500, 500, n), features("accurate", 9300, n)],
    )
    yield Case(
        "5,000 examples of one class", "accurate", predict, lambda n: [classifier("accurate", 5000, 1, n), FRAME]
    )
    yield Case("5,000 examples with images", "accurate", "/adapt", lambda n: [repeated("support", 5000, noise(n), 10)])
    yield Case("a classifier of 256 classes", "detail", "/adapt", lambda n: [classifier("detail", 256, 256, n)])
    yield Case("9,997 heat maps", "detail", predict, lambda n: [*few, repeated("target", 9997, tiny(1, n))])
    yield Case("a PNG of 110 megapixels", "default", predict, lambda n: [*few, huge_png(10_480, n)])
    yield Case("a 16-bit TIFF of 45 megapixels", "default", predict, lambda n: [*few, huge_tiff(6700, n)])
    yield Case("a 16-bit TIFF of 120 megapixels", "default", predict, lambda n: [*few, huge_tiff(10_950, n)], 413)
    yield Case(
        "5,000 examples and a PNG of 110 megapixels",
        "accurate",
        predict,
        lambda n: [classifier("accurate", 5000, 500, n), huge_png(10_480, n)],
        413,
    )
    yield Case("a ZIP of 99,000 other files", "fast", predict, lambda n: [*few, crowded_zip(n)], callers=8)
    yield Case(
        "5,000 examples in 500 classes, 256 targets",
        "accurate",
        predict,
        lambda n: [classifier("accurate", 5000, 500, n), features("accurate", 256, n)],
        callers=4,
    )
    yield Case("24 examples", "detail", predict, lambda n: [classifier("detail", 24, 2, n), FRAME], callers=8)


def send(server: LiveServer, case: Case, seed: int) -> socket.socket:
    request = httpx.Request("POST", server.url, files=[*case.parts(seed), text("model", case.model)])
    connection = open_request(server, {**request.headers, "connection": "close"}, route=case.route)
    connection.settimeout(None)
    for chunk in request.stream:
        connection.sendall(chunk)
    return connection


def receive(connection: socket.socket) -> tuple[int, int]:
    """The status and the size of the reply."""
    with connection, connection.makefile("rb") as reply:
        return int(reply.readline().split()[1]), sum(map(len, iter(lambda: reply.read(1 << 20), b"")))


def peak_bytes(server: LiveServer) -> int:
    """Since it was last asked."""
    folder = Path(f"/proc/{server.workers[0].pid}")
    peak = int((folder / "status").read_text().partition("VmHWM:")[2].split()[0]) << 10
    (folder / "clear_refs").write_text("5")
    return peak


def measure(server: LiveServer, case: Case) -> bool:
    with ThreadPoolExecutor(case.callers) as callers:
        connections = list(callers.map(lambda seed: send(server, case, seed), range(case.callers)))
        sent = time.perf_counter()
        statuses, sizes = zip(*callers.map(receive, connections), strict=True)
    seconds = time.perf_counter() - sent

    stop = None
    if case.callers == 1 and case.status == 200:
        with send(server, case, seed=1) as connection, suppress(OSError):
            time.sleep(seconds / 2)
            was_running = server.metric("handful_queued_requests")
            connection.shutdown(socket.SHUT_RDWR)
        left = time.perf_counter()
        wait_until(lambda: server.metric("handful_queued_requests") == 0, 600)  # Its threads have ended by then.
        stop = time.perf_counter() - left if was_running else None

    peak = peak_bytes(server)
    is_met = set(statuses) == {case.status} and peak < MOST_BYTES and (stop or 0) < MOST_STOP_SECONDS
    name = case.name if case.callers == 1 else f"{case.callers} at once: {case.name}"
    figures = f"{max(statuses)} | {max(sizes) / 1e6:,.0f} | {seconds:.0f} | {peak / 1e6:,.0f}"
    stopped = "" if stop is None else f"{stop:.1f}"
    print(
        f"| `{case.route}` | `{case.model}` | {name} | {figures} | {stopped} |{'' if is_met else ' MISSED'}", flush=True
    )
    return is_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", action="append", help="run only the cases whose model and name hold these words")
    wanted = parser.parse_args().only or [""]
    with TemporaryDirectory() as scratch, live_server(Path(scratch), HANDFUL_DEVICE="cpu") as server:
        with handful.Client(server.url) as client:
            for model in MODELS:
                adapted = client.adapt(toy.support(shots=1), model=model)
                for seed in range(3):  # Lone images open a second copy of the trunk.
                    adapted.predict(toy.png("blue", 900 + seed))
        print(f"With {len(MODELS)} models loaded, the worker has peaked at {peak_bytes(server) / 1e6:,.0f} MB.\n")
        print("| Route | Model | Request | Status | Reply, MB | Seconds | Peak, MB | Seconds to stop |")
        print("|---|---|---|---|---|---|---|---|", flush=True)
        met = [
            measure(server, case) for case in cases() if any(words in f"{case.model} {case.name}" for words in wanted)
        ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
