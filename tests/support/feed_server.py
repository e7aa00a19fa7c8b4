"""A stand-in for the publishers of advisories."""
import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """A path's answers are given in turn, and the last one for ever."""
        self.server.asked.append(self.headers)
        answers = self.server.answers.get(self.path, [(404, b"", {})])
        status, body, headers = answers.pop(0) if len(answers) > 1 else answers[0]
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def running(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as made:
        if tls:
            made.socket = tls.wrap_socket(made.socket, server_side=True)
        made.answers, made.asked = {}, []
        made.url = f"http{'s' if tls else ''}://127.0.0.1:{made.server_port}"
        threading.Thread(target=made.serve_forever, args=[0.01], daemon=True).start()
        yield made
        made.shutdown()


def update(bulkhead, server, *names, **options):
    assert names, "without a source it would ask the real publishers"
    return bulkhead("advisories", "update",
                    *(f"--source={name}={server.url}/{name}" for name in names), **options)
