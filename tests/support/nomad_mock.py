"""A stand-in for Nomad's HTTP API, which can fail, lie and lose answers."""
import http.server
import json
import ssl
import threading
import urllib.parse
from dataclasses import dataclass, field

import pytest

HANG_UP = object()
JOB = "bulkhead-sandbox/dispatch-1"
WORK = {"ID": "work", "NodeID": "id-1", "TaskGroup": "bulkhead-sandbox", "JobType": "batch",
        "DesiredStatus": "run", "Namespace": "ci", "JobID": JOB, "NodeName": "n1"}


@dataclass
class Reply:
    status: int
    body: object = b""
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: object


def in_turn(*answers):
    """Gives each answer once, and the last one for ever."""
    left = list(answers)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]


def paged(items, size):
    """A server may give fewer than `per_page` asks for."""
    def answer(request):
        start = int(request.query.get("next_token", "a/b 0").removeprefix("a/b "))
        more = {"X-Nomad-NextToken": f"a/b {start + size}"} if start + size < len(items) else {}
        return Reply(200, items[start:start + size], more)
    return answer


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, urllib.parse.unquote(url.path).removeprefix("/v1/"),
                          dict(urllib.parse.parse_qsl(url.query)), dict(self.headers),
                          json.loads(body) if body else None)
        self.server.requests.append(request)
        reply = self.server.routes.get(request.path, Reply(404, b"not found"))
        while callable(reply):
            reply = reply(request)
        if reply is HANG_UP:
            return
        reply = reply if isinstance(reply, Reply) else Reply(200, reply)
        data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(data), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_DELETE = do_GET

    def log_message(self, *arguments):
        pass


class MockNomad(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.routes, self.requests = {"nodes": [], "allocations": []}, []
        self.tls = None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def require_tls(self, certificate, key):
        """The one certificate is its own authority, and must be the client's too."""
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate, key)
        self.tls.load_verify_locations(certificate)
        self.tls.verify_mode = ssl.CERT_REQUIRED

    def finish_request(self, connection, address):
        with connection.dup() as lingering:
            try:
                with self.tls.wrap_socket(connection, True) if self.tls else connection as stream:
                    super().finish_request(stream, address)
            except ssl.SSLError:
                # Closing with its request unread would reset the connection, alert and all.
                while lingering.recv(4096):
                    pass

    def asked(self, path):
        return [request for request in self.requests if request.path == path]

    def changes(self):
        return [request for request in self.requests if request.method != "GET"]


@pytest.fixture
def nomad(bulkhead):
    with MockNomad() as mock:
        bulkhead.env["NOMAD_ADDR"] = f"http://127.0.0.1:{mock.server_port}/"
        yield mock
        mock.shutdown()


def add_job(nomad, stdout=b"out", **result):
    files = {"stdout": stdout, "result.json": {
        "schema": 1, "exit_code": 3, "timings": {}, "files": {"stdout": len(stdout)}, **result}}
    nomad.routes.update({
        "job/bulkhead-sandbox/dispatch": {"DispatchedJobID": JOB},
        f"job/{JOB}": {"Dispatched": True, "Status": "dead"},
        f"job/{JOB}/allocations": [{**WORK, "CreateIndex": 9}, {"ID": "earlier", "CreateIndex": 2}],
        "client/fs/cat/work": lambda request: files[request.query["path"].split("/")[-1]]})
    return files
