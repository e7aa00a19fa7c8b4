"""A 1 GiB image: its import beside sqfstar's of the same files, its start beside a small one's."""
import gzip
import hashlib
import io
import json
import os
import random
import re
import shutil
import subprocess
import tarfile
import tempfile
import time
from pathlib import Path

from bench.guests import ENV, PLAIN, sandbox
from bench.report import compare, judge
from prepare import BUILD

LAYERS, LAYER_SIZE, ROUNDS, STARTS = 4, 256 << 20, 3, 21
# As in src/image/root_tar.c.
SQFSTAR = "sqfstar -comp lz4 -quiet -no-progress -mem 128M peer.squashfs"
CASES = [("flat", "root tar", "sqfstar", f"{SQFSTAR} < flat"),
         ("plain", "plain layers", "sqfstar", f"{SQFSTAR} < flat"),
         ("gzip", "gzip layers", "zcat | sqfstar", f"zcat flat.gz | {SQFSTAR}")]


def make_layers(work: Path) -> list[Path]:
    """Files of 1 KiB to 2 MiB, mostly small, cut from this system's programs at random."""
    chance = random.Random(1)
    material = b"".join(Path(shutil.which(name) or name).read_bytes()
                        for name in ("qemu-system-x86_64", "git", "busybox"))
    paths = [work / f"layer-{number}" for number in range(LAYERS)]
    with tarfile.open(work / "flat", "w", format=tarfile.GNU_FORMAT) as flat:
        for path in paths:
            with tarfile.open(path, "w", format=tarfile.GNU_FORMAT) as layer:
                while layer.offset < LAYER_SIZE:
                    info = tarfile.TarInfo(f"usr/{path.name}/{chance.randrange(50)}/{layer.offset}")
                    info.size = int(1024 * 2 ** (11 * chance.random() ** 3))
                    start = chance.randrange(len(material) - info.size)
                    for tar in layer, flat:
                        tar.addfile(info, io.BytesIO(material[start:start + info.size]))
    return paths


def make_archive(path: Path, layers: list[Path], compressed: bool) -> None:
    with tarfile.open(path, "w") as tar:
        def put(name: str, data: bytes) -> None:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))

        def put_blob(data: bytes) -> dict[str, str]:
            digest = hashlib.sha256(data).hexdigest()
            put(f"blobs/sha256/{digest}", data)
            return {"digest": f"sha256:{digest}"}

        ids, blobs = [], []
        for layer in layers:
            data = layer.read_bytes()
            ids.append(f"sha256:{hashlib.sha256(data).hexdigest()}")
            blobs.append(gzip.compress(data, 1) if compressed else data)
        manifest = {"config": put_blob(json.dumps({"rootfs": {"diff_ids": ids}}).encode()),
                    "layers": [put_blob(blob) for blob in blobs]}
        put("oci-layout", b"{}")
        index = {"manifests": [put_blob(json.dumps(manifest).encode())]}
        put("index.json", json.dumps(index).encode())


def own_peaks(pid: int) -> dict[int, int]:
    """The most memory that each of our processes has had so far, in KiB."""
    try:
        family = [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]
        texts = {each: Path(f"/proc/{each}/status").read_text() for each in family}
    except OSError:
        return {}
    return {each: int(peak[1]) for each, text in texts.items()
            if "Name:\tbulkhead" in text and (peak := re.search(r"VmHWM:\s*(\d+)", text))}


def time_import(archive: Path) -> tuple[float, float]:
    """Seconds, and MiB."""
    home, start = archive.with_name("home"), time.monotonic()
    peaks: dict[int, int] = {}
    with subprocess.Popen([PLAIN / "bulkhead", "image", "import", archive, "big"],
                          env={**os.environ, "BULKHEAD_HOME": str(home)},
                          stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peaks.update(own_peaks(process.pid))
            time.sleep(0.01)
    seconds = time.monotonic() - start
    assert process.returncode == 0 and len(peaks) >= 2
    shutil.rmtree(home)
    return seconds, sum(peaks.values()) / 1024


def time_peer(work: Path, command: str) -> float:
    start = time.monotonic()
    subprocess.run(command, shell=True, cwd=work, check=True, stdout=subprocess.DEVNULL)
    seconds = time.monotonic() - start
    (work / "peer.squashfs").unlink()
    return seconds


def compare_starts(work: Path) -> bool:
    (work / "home").mkdir()
    (work / "home/cache").symlink_to(Path(ENV["BULKHEAD_HOME"]) / "cache")
    env = {**ENV, "BULKHEAD_HOME": str(work / "home")}
    for archive in "small", "flat":
        with tarfile.open(work / archive, "a") as tar:
            tar.add(os.path.realpath(shutil.which("busybox") or ""), "bin/true")
        subprocess.run([PLAIN / "bulkhead", "image", "import", work / archive, archive], env=env,
                       check=True, stdout=subprocess.DEVNULL)

    def time_start(image: str) -> float:
        command = [each for each in sandbox("--no-workspace", "--image", image, "true")
                   if each != "--cold"]
        start = time.monotonic()
        subprocess.run(command, env=env, check=True)
        return time.monotonic() - start
    # The first two rounds make the templates.
    rounds = [(time_start("flat"), time_start("small")) for _ in range(2 + STARTS)][2:]
    return compare("start, 1 GiB image", [each[0] for each in rounds], "2 MiB image",
                   [each[1] for each in rounds], "s", "at most", 1.1)


def run() -> list[bool]:
    with tempfile.TemporaryDirectory(dir=BUILD) as directory:
        work = Path(directory)
        layers = make_layers(work)
        make_archive(work / "plain", layers, compressed=False)
        make_archive(work / "gzip", layers, compressed=True)
        subprocess.run(["gzip", "-1", "-k", "flat"], cwd=work, check=True)
        os.sync()
        met, memory = [], []
        for archive, title, peer, command in CASES:
            rounds = [(*time_import(work / archive), time_peer(work, command))
                      for _ in range(ROUNDS)]
            ours, peaks, theirs = ([each[column] for each in rounds] for column in range(3))
            memory += peaks
            met.append(compare(f"import {title}", ours, peer, theirs, "s", "at most", 1.5))
        met.append(compare_starts(work))
    return [*met, judge("import, own memory", max(memory), " MiB", "at most", 256)]
