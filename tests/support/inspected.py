"""Inspection without a VM, and TLS servers and clients to put on either side of it."""
import functools
import json
import os
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path

from support.product import SANITIZED, Bulkhead, children

API = "api.world.test"
VALUE = "tok_Zq3vXk81-made.up/for+tests_Hw7Lr0"
STARS = "*" * len(VALUE)


@functools.cache
def certificates():
    """A directory with ca.pem, and with server.pem and its key for *.world.test."""
    directory = tempfile.TemporaryDirectory(prefix="bh-ca-")
    subprocess.run("""
        new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc "$@"; }
        new -keyout ca.key -out ca.pem -subj /CN=world -addext keyUsage=keyCertSign
        leaf() { new -keyout $1.key -out $1.pem -subj /CN=$1 -addext basicConstraints=CA:FALSE \
                     -addext subjectAltName=DNS:$2 $3; }
        leaf server '*.world.test,DNS:api.anthropic.com' '-CA ca.pem -CAkey ca.key'
        leaf elsewhere other.example '-CA ca.pem -CAkey ca.key'
        leaf stranger '*.world.test'
        openssl req -new -key server.key -subj /CN=old -addext subjectAltName=DNS:*.world.test |
            openssl x509 -req -days 0 -copy_extensions copy -CA ca.pem -CAkey ca.key -out old.pem
        cp server.key old.key; chmod a+rx . *
    """, shell=True, check=True, cwd=directory.name, capture_output=True)
    return directory


def certificate(name):
    return Path(certificates().name, name)


def server_context(name="server", protocols=("http/1.1",)):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate(f"{name}.pem"), certificate(f"{name}.key"))
    context.set_alpn_protocols(protocols)
    return context


class Wire:
    """HTTP/1.1 byte by byte, for a test that plays either end."""

    def __init__(self, connection):
        connection.settimeout(20)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket, self.file = connection, connection.makefile("rb")

    def send(self, data):
        self.socket.sendall(data.encode("latin-1") if isinstance(data, str) else data)

    def head(self):
        """The first line, and the fields by their names in lower case."""
        first, *lines = self.section()
        return first, {name.lower(): value for name, _, value in
                       (line.partition(": ") for line in lines)}

    def section(self):
        lines = iter(lambda: self.file.readline().decode("latin-1").removesuffix("\r\n"), "")
        return list(lines)

    def chunk(self):
        size = int(self.file.readline(), 16)
        return self.file.read(size + 2)[:-2] if size else b""

    def send_chunk(self, data):
        self.send(b"%x\r\n%s\r\n" % (len(data), data))

    def body(self, fields):
        if "transfer-encoding" not in fields:
            return self.file.read(int(fields.get("content-length", 0)))
        data = b"".join(iter(self.chunk, b""))
        self.trailers = self.section()
        return data

    def reply(self):
        """The status, the fields and the body as text."""
        first, fields = self.head()
        return int(first.split()[1]), fields, self.body(fields).decode("latin-1")

    def request(self, target="/", *lines, method="GET", host=API):
        self.send("\r\n".join([f"{method} {target} HTTP/1.1", f"Host: {host}", *lines, "", ""]))

    def answer(self, body="", *lines, status=200):
        self.send("\r\n".join([f"HTTP/1.1 {status} Fine", f"Content-Length: {len(body)}", *lines,
                               "", body]))

    def rest(self):
        """All that still comes, however the connection ends."""
        data = b""
        try:
            while block := self.file.read1():
                data += block
        except (ConnectionError, ssl.SSLError):
            pass
        return data

    def close(self):
        self.file.close()
        self.socket.close()


class Rig:
    """tests/helpers/inspection_rig.c, with the real inspector and courier, unless a Python
    script is given for one."""

    def __init__(self, bulkhead: Bulkhead, *arguments, build=SANITIZED, mounts=None, **stand_ins):
        self.bulkhead, self.told = bulkhead, ""
        self.directory = Path(tempfile.mkdtemp(dir=bulkhead.home))
        shutil.copy(build / "tests/inspection-rig", self.directory)
        for role in "inspector", "courier":
            program = self.directory / f"bulkhead-{role}"
            if role in stand_ins:
                program.write_text(f"#!{sys.executable}\n{stand_ins[role]}")
                program.chmod(0o755)
            else:
                program.symlink_to(build / program.name)
        bulkhead.program = [self.directory / "inspection-rig"]
        bulkhead.env["TOKEN"] = VALUE
        if mounts:  # which lay out the host's own authorities
            bulkhead.after_mounting(mounts)
        else:
            bulkhead.env["SSL_CERT_FILE"] = os.devnull
            arguments = "--upstream-ca", certificate("ca.pem"), *arguments
        self.process = bulkhead.spawn(*arguments, stdin=subprocess.PIPE, bufsize=0)
        news = json.loads(self.process.stdout.readline() or "null")
        assert news, self.process.stderr.read()
        self.ports, self.env = news["ports"], dict(each.split("=") for each in news["env"])
        self.ca = self.directory / "ca.pem"
        self.ca.write_text(news["ca"])
        self.pids = children(self.process.pid)

    def context(self, *protocols):
        context = ssl.create_default_context(cafile=self.ca)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.set_alpn_protocols(protocols)
        return context

    def plain(self, to=None):
        return socket.create_connection(("127.0.0.1", self.ports[to or next(iter(self.ports))]))

    def secure(self, *protocols, to=None, name=None):
        to = to or next(iter(self.ports))
        return self.context(*protocols).wrap_socket(self.plain(to),
                                                    server_hostname=name or to.split(":")[0])

    def order(self, line):
        self.process.stdin.write(line.encode() + b"\n")
        assert self.process.stdout.readline() == b"done\n"

    def stop(self):
        """Checks that it was still well, and returns what it had told the user."""
        if self.process.returncode is None:
            self.told = self.process.communicate(timeout=30)[1].decode()
            assert self.process.returncode == 0, self.told
        return self.told

    def failure(self):
        """Waits until it has given up, and returns why."""
        assert self.process.wait(30) == 125
        return self.process.stderr.read().decode()

    def events(self, kind):
        self.stop()
        return self.bulkhead.events(kind)
