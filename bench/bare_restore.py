"""QEMU alone, restoring the same kernel from a RAM file as its manual describes."""
import json
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from stock_guest import StockGuest


class BareRestore:
    """Its guest waits for a line, runs `true`, says so and ends."""

    def __init__(self) -> None:
        self.work = tempfile.TemporaryDirectory(dir="/dev/shm")
        self.saved, self.clone, self.state = (
            Path(self.work.name, name) for name in ("saved", "clone", "state"))
        self.guest = StockGuest()
        self.command = self.guest.command("echo waiting; read line; /bin/busybox true && echo ran")
        self.start(self.clone)
        assert self.qemu.stdout
        while b"waiting" not in self.qemu.stdout.readline():
            assert self.qemu.poll() is None
        self.ask("stop")
        self.migrate("migrate", f"exec:cat > {self.state}")
        self.ask("quit")
        self.qemu.communicate()
        subprocess.check_call(["cp", "--sparse=always", self.clone, self.saved])
        self.clone.unlink()

    def start(self, memory: Path, *options: str) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.monitor = ours.makefile("rw")
            self.qemu = subprocess.Popen(
                [*self.command, "-machine", "memory-backend=ram", "-object",
                 f"memory-backend-file,id=ram,size=1G,share=on,mem-path={memory}", "-chardev",
                 f"socket,id=qmp,fd={theirs.fileno()}", "-mon", "qmp,mode=control", *options],
                pass_fds=[theirs.fileno()], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.ask("qmp_capabilities")

    def ask(self, command: str, **arguments: object) -> None:
        print(json.dumps({"execute": command, "arguments": arguments}), file=self.monitor,
              flush=True)
        while "return" not in (answer := json.loads(self.monitor.readline())):
            assert "error" not in answer, answer

    def migrate(self, command: str, uri: str) -> None:
        self.ask("migrate-set-capabilities", capabilities=[
            {"capability": name, "state": True} for name in ("x-ignore-shared", "events")])
        self.ask(command, uri=uri)
        while '"completed"' not in (line := self.monitor.readline()):
            assert line and '"failed"' not in line

    def seconds(self) -> float:
        began = time.monotonic()
        subprocess.check_call(["cp", "--sparse=auto", self.saved, self.clone])
        self.start(self.clone, "-incoming", "defer")
        self.migrate("migrate-incoming", f"exec:cat {self.state}")
        self.ask("cont")
        assert b"ran" in self.qemu.communicate(b"go\n", timeout=60)[0]
        self.clone.unlink()
        return time.monotonic() - began
