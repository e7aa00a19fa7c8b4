"""The gate beside passt, slirp and a tap: with a real guest, with no VM, idle and crowded."""
import json
import os
import platform
import re
import subprocess
import time
from contextlib import closing
from pathlib import Path

from bench.back_ends import NO_PASST, PASST_MTU, BackEnd, Lab, find_passt, memory_of
from bench.guests import output_of, sandbox
from bench.network_page import RESULTS, Samples, targets
from bench.report import judge
from far_link import FarLink

ROUNDS = int(os.environ.get("BULKHEAD_BENCH_ROUNDS", 19))
SECONDS = {"out": 0.4, "in": 0.4, "round-trips": 0.2, "connections": 0.2, "crowds": 0.2,
           "datagrams": 0.2}
FAR_ROUNDS, FAR_SECONDS, FAR_ROUND_TRIP = 5, 2, 0.020
FLOWS, IDLE_SECONDS = 10_000, 3


def measure(back_end: BackEnd, trial: str, duration: float) -> dict[str, float]:
    before = back_end.cpu_seconds()
    count, seconds = back_end.ask(trial, duration)
    if trial in ("out", "in"):
        cpu = (back_end.cpu_seconds() - before) / count * 2**30
        return {trial: count * 8 / 1e9 / seconds} | ({f"cpu-{trial}": cpu} if cpu else {})
    return {trial: seconds / count * 1e6 if trial == "round-trips" else count / seconds}


def interleave(back_ends: dict[str, BackEnd], trials: dict[str, float],
               rounds: int = ROUNDS) -> Samples:
    """Each round begins with another back end. The first only warms up."""
    samples: Samples = {name: {} for name in back_ends}
    names = list(back_ends)
    for number in range(rounds + 1):
        for trial, duration in trials.items():
            for name in names:
                for key, value in measure(back_ends[name], trial, duration).items():
                    samples[name].setdefault(key, []).extend([value] if number else [])
        names.append(names.pop(0))
    return samples


def with_guest(passt: str) -> Samples:
    default = int(output_of(sandbox("--no-workspace", "cat", "/sys/class/net/eth0/mtu")))
    with Lab(passt) as lab:
        guests = {"Bulkhead, MTU 1500": lab.with_guest(lab.gate(1500))}
        if default != 1500:
            guests["Bulkhead"] = lab.with_guest(lab.gate(default))
        return interleave(guests | {"passt, MTU 1500": lab.with_guest(lab.passt(1500)),
                                    "passt": lab.with_guest(lab.passt(PASST_MTU)),
                                    "slirp": lab.slirp_guest(), "tap": lab.tap_guest()}, SECONDS)


def without_vm(passt: str) -> Samples:
    with Lab(passt) as lab:
        return interleave({"Bulkhead": lab.without_vm(lab.gate(PASST_MTU)),
                           "passt": lab.without_vm(lab.passt(PASST_MTU)),
                           "loopback": lab.loopback()}, SECONDS)


def far() -> Samples:
    with closing(FarLink(FAR_ROUND_TRIP / 2, is_fast=True)) as link, \
            Lab(far_server=link.server) as lab:
        return interleave({"Bulkhead, emulated guest": lab.with_guest(lab.gate(1500)),
                           "Bulkhead, no VM": lab.without_vm(lab.gate(PASST_MTU)),
                           "the host's own": lab.loopback()},
                          {"out": FAR_SECONDS, "in": FAR_SECONDS}, FAR_ROUNDS)


def crowded(passt: str) -> Samples:
    with Lab(passt) as lab:
        gates = {name: lab.without_vm(lab.gate(PASST_MTU)) for name in ("crowded", "alone")}
        gate = gates["crowded"].pids[-1]
        before = memory_of(gate)
        gates["crowded"].ask("hold", FLOWS)
        grown = memory_of(gate) - before
        samples = interleave(gates, {way: SECONDS[way] for way in ("out", "in")})
    samples["crowded"]["bytes-per-flow"] = [grown / FLOWS]
    return samples


def idle(passt: str) -> Samples:
    """One at a time, so that none shares its pages with a twin."""
    samples = {}
    for name in "Bulkhead", "passt":
        with Lab(passt) as lab:
            back_end = lab.passt(PASST_MTU) if name == "passt" else lab.gate(PASST_MTU)
            lab.without_vm(back_end)
            back_end.ask("round-trips", 0.01)
            time.sleep(1)
            before = back_end.cpu_seconds()
            time.sleep(IDLE_SECONDS)
            samples[name] = {"cpu": [(back_end.cpu_seconds() - before) / IDLE_SECONDS * 1e6],
                             "memory": [sum(map(memory_of, back_end.pids)) / 2**20]}
    return samples


def machine(passt: str) -> dict[str, object]:
    def version(program: str) -> str:
        said = subprocess.run([program, "--version"], capture_output=True, text=True)
        return said.stdout.splitlines()[0]
    has_avx2 = Path(f"{passt}.avx2").exists() and " avx2 " in Path("/proc/cpuinfo").read_text()
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {"processor": model[0] if model else platform.machine(), "cores": os.cpu_count(),
            "kernel": platform.release().split("-")[0],
            "passt": version(passt) + (", with AVX2" if has_avx2 else ", without AVX2"),
            "qemu": version("qemu-system-x86_64").split(" (")[0].replace("emulator version ", "")}


def run() -> list[bool]:
    passt = find_passt()
    if not passt:
        print(NO_PASST)
        return [False]
    results = {"guest": with_guest(passt), "no-vm": without_vm(passt), "flows": crowded(passt),
               "far": far(), "idle": idle(passt)}
    RESULTS.write_text(json.dumps({"schema": 1, "machine": machine(passt), "results": results}))
    print(f"wrote {RESULTS}; `python3 -m bench.network_page` puts it into docs/performance.md")
    return [judge(*target) for target in targets(results)]
