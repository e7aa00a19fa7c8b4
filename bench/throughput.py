"""One TCP stream each way at MTU 1500, from a real guest to a server in another namespace."""
import re
import shutil
import subprocess
import tempfile

import world
from bench.guests import STREAM, output_of, sandbox
from bench.report import compare
from stock_guest import StockGuest

ROUNDS, SECONDS, PORT = 5, 3, 5201
CLIENT = f"stream client {world.SERVER} {PORT} {SECONDS}"
SLIRP = ["-netdev", "user,id=network", "-device", "virtio-net-device,netdev=network"]
SLIRP_SCRIPT = ("ifconfig eth0 10.0.2.15 netmask 255.255.255.0\n"
                f"route add default gw 10.0.2.2\n/{CLIENT}")


def rates(command: list[str]) -> list[float]:
    output = output_of(command)
    return [float(rate) for way in ("out", "in") for rate in re.findall(rf"{way}=([\d.]+)", output)]


def run() -> list[bool]:
    qemu = StockGuest()
    qemu.files["stream"] = STREAM.read_bytes()
    server = subprocess.Popen(["nsenter", "--net=/run/netns/world", STREAM, "server", world.SERVER,
                               str(PORT)])
    try:
        with tempfile.TemporaryDirectory() as workspace:
            shutil.copy(STREAM, workspace)
            commands = (sandbox("--workspace", workspace, "--allow", f"{world.SERVER}:{PORT}",
                                *f"./{CLIENT}".split()), qemu.command(SLIRP_SCRIPT, *SLIRP))
            rounds = [[rates(each) for each in commands] for _ in range(ROUNDS)]
    finally:
        server.kill()
    return [compare(f"throughput {way}", [each[0][index] for each in rounds], "-netdev user",
                    [each[1][index] for each in rounds], "Gbit/s", "at least", 2)
            for index, way in enumerate(["out", "in"])]
