"""`bulkhead gate serve`, with front ends of our own."""
import signal

from support.frontend import Frontend
from support.product import children


class ServedGate:
    def __init__(self, bulkhead, path, *arguments, kind="vhost-user"):
        self.bulkhead, self.path, self.frontends = bulkhead, path, []
        self.process = bulkhead.spawn("gate", "serve", "--listen", f"{kind}:{path}", *arguments)
        line = self.process.stderr.readline()
        assert b"listening" in line, line
        self.gate_pid = children(self.process.pid)["bulkhead-gate"]

    def frontend(self, **options):
        self.frontends.append(Frontend(self.path, **options))
        return self.frontends[-1]

    def guest(self, **options):
        return self.frontend().start(**options)

    def stop(self):
        """Checks that it was still well, and returns all its counts by name."""
        self.process.send_signal(signal.SIGTERM)
        self.stderr = self.process.communicate(timeout=30)[1].decode()
        assert self.process.returncode == 0, self.stderr
        self.report = self.bulkhead.events("end")[0]["network"]
        return {**self.report["counters"], **self.report["dropped"]}

    def close(self):
        if self.process.returncode is None:
            self.stop()
        for frontend in self.frontends:
            frontend.close()
