"""How many of the lines that a target is aimed at its inputs reach, as gcov counts them."""
import json
import subprocess
from fnmatch import fnmatch
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build/coverage"

# Beneath src/, without ".c".
AIMS = {
    "advisories": "audit/advisories/arch audit/advisories/csaf audit/advisories/cve5 "
                  "audit/advisories/debian_tracker audit/advisories/kev audit/advisories/o* "
                  "audit/advisories/updateinfo",
    "api": "api/connection api/egress api/form",
    "client_hello": "gate/uplink/client_hello gate/uplink/tls_guard",
    "courier": "courier/conversation courier/request courier/reply wire/http_message "
               "wire/inspection_message",
    "debian": "image/debian/index unpacker/package",
    "dhcp": "gate/uplink/arp gate/uplink/dhcp gate/uplink/icmp gate/uplink/neighbours "
            "gate/uplink/reassembly",
    "dns": "gate/uplink/dns*",
    "evidence": "recovery/evidence/report recovery/evidence/summary recovery/evidence/tar "
                "recovery/evidence/verify",
    "frames": "frame/check frame/checksum frame/emit frame/offload frame/parse",
    "git_remote": "git_remote/filter",
    "http": "http/http1* http/http2*",
    "kernel_facts": "audit/kernel/changelog audit/kernel/identify audit/kernel/timeline",
    "messages": "wire/channel wire/gate_message wire/guest_message base/terminal_filter",
    "node": "api/nodes_answer api/scope remote/message",
    "policy": "policy/*",
    "profile": "operations/profile_parse workspace/credentials",
    "report": "audit/json_skim audit/inventory/* audit/fleet/*",
    "rings": "gate/link/virtio_net gate/link/virtqueue",
    "specification": "operations/specification operations/option_values operations/option_writers",
    "tcp": "gate/uplink/tcp_* gate/uplink/flow",
    "unpacker": "unpacker/[!ep]* unpacker/extent wire/tree_unpack wire/tree_read",
    "vhost_user": "gate/link/vhost_user gate/link/guest_memory",
    "workspace": "unpacker/erofs wire/tree_read workspace/notes",
}


def lines_reached(target: str, inputs: Path) -> tuple[int, int]:
    """And how many there are."""
    for counts in BUILD.rglob("*.gcda"):
        counts.unlink()
    names = [path.name for path in inputs.iterdir()]
    subprocess.run([BUILD / "fuzz" / target, *names], cwd=inputs, check=True, capture_output=True)
    reports = subprocess.run(["gcov", "--json-format", "--stdout", *BUILD.glob("src/**/*.gcda")],
                             check=True, capture_output=True).stdout.splitlines()
    reached: dict[tuple[str, int], bool] = {}
    for file in (file for report in reports for file in json.loads(report)["files"]):
        if any(fnmatch(file["file"], f"*/src/{aim}.c") for aim in AIMS[target].split()):
            for line in file["lines"]:
                place = file["file"], line["line_number"]
                reached[place] = reached.get(place, False) or line["count"] > 0
    return sum(reached.values()), len(reached)
