"""What inspection costs with no VM, beside nginx ending and reopening TLS."""
import json
import socket
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import world
from bench.back_ends import family
from bench.guests import ENV, PLAIN
from bench.report import compare, judge, spread
from bench.site import EVENTS_PORT, NAME, PORT, serve_nginx

ROUNDS, MEASURED_MIB, EVENTS, EVENT_INTERVAL = 9, 256, 500, 0.004
VALUE = "made-up-0123456789abcdefghijklmnopqrstuvwxyz"


@dataclass
class Middle:
    """What stands between the client and the servers."""
    pids: list[int]
    address: str
    ports: dict[int, int]  # by the server's
    ca: Path
    token: str

    def cpu_seconds(self) -> float:
        return sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])
                   for pid in self.pids) / 1e9


def start_inspection(site: Path, stack: ExitStack) -> Middle:
    """The real inspector and courier in their jails, under a supervisor that has no gate."""
    rig = site / "inspection-rig"
    rig.write_bytes((PLAIN / "tests/inspection-rig").read_bytes())
    rig.chmod(0o755)
    for role in "inspector", "courier":
        (site / f"bulkhead-{role}").symlink_to(PLAIN / f"bulkhead-{role}")
    options = [word for port in (PORT, EVENTS_PORT) for word in
               ("--to", f"{NAME}:{port}", "--allow", f"{NAME}:{port}", "--secret",
                f"TOKEN@{NAME}:{port}")]
    process = stack.enter_context(subprocess.Popen(
        [rig, "--upstream-ca", site / "site.pem", *options], stdin=subprocess.PIPE,
        stdout=subprocess.PIPE, env={**ENV, "TOKEN": VALUE}))
    assert process.stdout
    news = json.loads(process.stdout.readline())
    (site / "inspection.pem").write_text(news["ca"])
    ports = {port: news["ports"][f"{NAME}:{port}"] for port in (PORT, EVENTS_PORT)}
    return Middle(family(process.pid), "127.0.0.1", ports, site / "inspection.pem",
                  news["env"][0].partition("=")[2])


def start_proxy(site: Path, stack: ExitStack) -> Middle:
    """With buffers as large as the courier's, which is faster than nginx's default."""
    servers = "".join(f"""server {{
        listen 127.0.0.1:{port} ssl http2;
        location / {{
            proxy_pass https://{world.SERVER}:{port}; proxy_http_version 1.1;
            proxy_set_header Authorization "Bearer {VALUE}"; proxy_ssl_protocols TLSv1.3;
            proxy_buffering off; proxy_request_buffering off;
            proxy_buffer_size 64k; proxy_buffers 8 64k; client_body_buffer_size 64k;
        }}
    }}""" for port in (PORT, EVENTS_PORT))
    pid = stack.enter_context(serve_nginx(site, "proxy", servers))
    return Middle([pid], "127.0.0.1", {PORT: PORT, EVENTS_PORT: EVENTS_PORT}, site / "site.pem", "")


def rate_for_a_core(site: Path, middle: Middle, way: str, version: str) -> float:
    """In MB for each second of the middle's own processor time."""
    before = middle.cpu_seconds()
    subprocess.run(["curl", "-fsS", "-o", "/dev/null", f"--http{version}", "--cacert", middle.ca,
                    "--connect-to", f"::{middle.address}:{middle.ports[PORT]}",
                    "-H", f"Authorization: Bearer {middle.token}",
                    *(["-T", str(site / "source")] if way == "upload" else []),
                    f"https://{NAME}:{PORT}/{'copy' if way == 'upload' else 'source'}"], check=True)
    return MEASURED_MIB * 2**20 / 1e6 / (middle.cpu_seconds() - before)


def send_events(site: Path, listener: socket.socket) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(site / "site.pem", site / "site.key")
    while True:
        with context.wrap_socket(listener.accept()[0], server_side=True) as client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.recv(65536)
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
            for _ in range(EVENTS):
                time.sleep(EVENT_INTERVAL)
                client.sendall(b"data: %.6f\n\n" % time.monotonic())


def event_delays_ms(middle: Middle) -> list[float]:
    context = ssl.create_default_context(cafile=middle.ca)
    delays: list[float] = []
    plain = socket.create_connection((middle.address, middle.ports[EVENTS_PORT]))
    with context.wrap_socket(plain, server_hostname=NAME) as server, server.makefile() as lines:
        server.sendall(f"GET / HTTP/1.1\r\nHost: {NAME}:{EVENTS_PORT}\r\n"
                       f"Authorization: Bearer {middle.token}\r\n\r\n".encode())
        while len(delays) < EVENTS:
            if (line := next(lines)).startswith("data: "):
                delays.append((time.monotonic() - float(line[6:])) * 1000)
    return delays


def throughput(site: Path, ours: Middle, theirs: Middle) -> list[bool]:
    subprocess.run(f"head -c {MEASURED_MIB}M /dev/urandom > source", shell=True, cwd=site)
    met = []
    for way in "upload", "download":
        for version in "1.1", "2":
            rounds = [[rate_for_a_core(site, middle, way, version) for middle in (ours, theirs)]
                      for _ in range(ROUNDS)]
            met.append(compare(f"no VM, {way}, HTTP/{version}", [each[0] for each in rounds],
                               "nginx", [each[1] for each in rounds], "MB/s a core", "at least",
                               0.7))
    return met


def latency(site: Path, ours: Middle, theirs: Middle) -> bool:
    listener = world.outside(lambda: socket.create_server((world.SERVER, EVENTS_PORT)))
    threading.Thread(target=send_events, args=[site, listener], daemon=True).start()
    nothing = Middle([], world.SERVER, {EVENTS_PORT: EVENTS_PORT}, site / "site.pem", "")
    direct, inspected, proxied = map(event_delays_ms, (nothing, ours, theirs))
    return judge("added to a streamed event", median(inspected) - median(direct), " ms", "at most",
                 1, f"Bulkhead {spread(inspected, 'ms')}, nginx {spread(proxied, 'ms')}, "
                 f"direct {spread(direct, 'ms')}, n={EVENTS}")


def run_in(site: Path) -> list[bool]:
    with ExitStack() as stack:
        ours, theirs = start_inspection(site, stack), start_proxy(site, stack)
        outcomes = [*throughput(site, ours, theirs), latency(site, ours, theirs)]
    return outcomes
