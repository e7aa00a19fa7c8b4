"""Stand-ins for what a shipped agent reaches, under the real names: npm's registry with the real
packages, Debian's archive, and the models' APIs. The model answers `run: COMMAND` with a call of
the agent's shell tool, and the tool's result with DONE."""
import gzip
import hashlib
import json
import os
import re
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import prepare_agents
import world

HOSTS = ["registry.npmjs.org", "deb.debian.org", "api.openai.com", "auth.openai.com", "chatgpt.com",
         "api.anthropic.com", "generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com"]
DONE = "The mock model has finished"


def packuments():
    """The version that is no platform's own is the latest."""
    found = {}
    for path in sorted(prepare_agents.NPM.iterdir()):
        about = prepare_agents.about(path)
        about["dist"] = {"tarball": f"https://registry.npmjs.org/-/{path.name}"}
        about["hasInstallScript"] = "postinstall" in about.get("scripts", {})
        package = found.setdefault(about["name"], {"name": about["name"], "versions": {}})
        package["versions"][about["version"]] = about
        if "-" not in about["version"]:
            package["dist-tags"] = {"latest": about["version"]}
    return found


def apt_index():
    return "".join(
        subprocess.check_output(["dpkg-deb", "-f", path], text=True) +
        f"Filename: {unquote(path.name)}\nSize: {path.stat().st_size}\n"
        f"SHA256: {hashlib.sha256(path.read_bytes()).hexdigest()}\n\n"
        for path in prepare_agents.APT.iterdir())


def next_step(turns, result_mark):
    """The command that the user has asked for last, unless its result has come since."""
    for turn in reversed(turns):
        text = json.dumps(turn)
        if result_mark in text and "run: " not in text.rpartition(result_mark)[2]:
            return None
        if asked := re.findall(r"run: (.*?) \(end\)", text):
            return json.loads(f'"{asked[-1]}"')
    return None


def openai_events(request):
    command = next_step(request["input"], '_call_output"')
    item = {"type": "message", "role": "assistant", "id": "msg_1",
            "content": [{"type": "output_text", "text": DONE}]}
    if command:
        item = {"type": "function_call", "call_id": f"call_{len(request['input'])}",
                "name": "exec_command",
                "arguments": json.dumps({"cmd": command, "yield_time_ms": 30000})}
    return [{"type": "response.created", "response": {"id": "resp_1"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "resp_1"}}]


def anthropic_events(request):
    has_shell = any(tool["name"] == "Bash" for tool in request.get("tools", []))
    command = has_shell and next_step(request["messages"], '"tool_result"')
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": DONE}
    if command:
        block = {"type": "tool_use", "id": f"toolu_{len(request['messages'])}", "name": "Bash",
                 "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
    usage = {"input_tokens": 1, "output_tokens": 1}
    return [{"type": "message_start", "message": {
                "id": f"msg_{len(request['messages'])}", "type": "message", "role": "assistant",
                "content": [], "model": request["model"], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "usage": usage,
             "delta": {"stop_reason": "tool_use" if command else "end_turn"}},
            {"type": "message_stop"}]


def gemini_answer(request):
    command = request.get("tools") and next_step(request["contents"], '"functionResponse"')
    part = {"text": DONE}
    if command:
        part = {"functionCall": {"name": "run_shell_command", "args": {"command": command}}}
    elif request.get("generationConfig", {}).get("responseMimeType") == "application/json":
        part = {"text": json.dumps({"complexity_reasoning": "-", "complexity_score": 1,
                                    "reasoning": "-", "next_speaker": "user"})}
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 1, "totalTokenCount": 2}}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def send(self, body, kind="application/json", status=200):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")

    def send_events(self, events):
        self.send("".join((f"event: {each['type']}\n" if "type" in each else "") +
                          f"data: {json.dumps(each)}\n\n" for each in events).encode(),
                  "text/event-stream")

    def read_body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while self.headers.get("Transfer-Encoding"):
            size = int(self.rfile.readline(), 16)
            body += self.rfile.read(size + 2)[:-2]
            if not size:
                break
        if self.headers.get("Content-Encoding") == "zstd":
            return subprocess.check_output(["zstd", "-dc"], input=body)
        return gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body

    def serve_packages(self, path):
        files = {unquote(each.name): each for directory in (prepare_agents.NPM, prepare_agents.APT)
                 for each in directory.iterdir()}
        name = path.rpartition("/")[2]
        if name in files:
            self.send(files[name].read_bytes(), "application/octet-stream")
        elif name == "Packages":
            self.send(apt_index().encode(), "text/plain")
        elif path[1:] in self.server.services.packuments:
            self.send(self.server.services.packuments[path[1:]])
        else:
            self.send({}, status=404)

    def serve_model(self, path, request):
        if self.headers.get("Upgrade"):
            self.send({}, status=426)
        elif path.endswith("/responses"):
            self.send_events(openai_events(request))
        elif path == "/v1/messages" and request.get("stream"):
            self.send_events(anthropic_events(request))
        elif path.endswith(":streamGenerateContent"):
            self.send_events([gemini_answer(request)])
        elif path.endswith(":generateContent"):
            self.send(gemini_answer(request))
        else:
            self.send({}, status=404)

    def do_GET(self):
        body, host = self.read_body(), self.headers["Host"].partition(":")[0]
        path = unquote(self.path.partition("?")[0])
        self.server.services.seen.append((host, path, self.headers, body.decode(errors="replace")))
        if host in HOSTS[:2]:
            self.serve_packages(path)
        else:
            self.serve_model(path, json.loads(body) if body.startswith(b"{") else {})

    do_POST = do_HEAD = do_GET


class Services:
    """On an address of its own in the world, which only this `bulkhead` knows by those names."""

    def __init__(self, bulkhead, directory):
        directory.mkdir()
        self.seen, self.packuments = [], packuments()
        address = f"203.0.113.{100 + int(os.environ.get('PYTEST_XDIST_WORKER', 'gw0')[2:])}"
        subprocess.check_call(["ip", "-n", "world", "address", "replace", f"{address}/24", "dev",
                               "uplink"])
        (directory / "hosts").write_text(f"{address} {' '.join(HOSTS)}\n")
        bulkhead.program[:0] = ["unshare", "--mount", "sh", "-ec",
                                'mount --bind $0 /etc/hosts; exec "$@"', directory / "hosts"]
        self.servers = [world.outside(lambda: ThreadingHTTPServer((address, port), Handler))
                        for port in (80, 443)]
        self.servers[1].socket = self.secure(self.servers[1].socket, directory)
        for server in self.servers:
            server.services = self
            threading.Thread(target=server.serve_forever, daemon=True).start()

    @staticmethod
    def secure(listener: socket.socket, directory):
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
             "-noenc", "-keyout", "key", "-out", "pem", "-subj", "/CN=services",
             "-addext", "basicConstraints=CA:FALSE",
             "-addext", "subjectAltName=" + ",".join(f"DNS:{host}" for host in HOSTS),
             "-CA", prepare_agents.AUTHORITY, "-CAkey", prepare_agents.AUTHORITY_KEY],
            cwd=directory, check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(directory / "pem", directory / "key")
        return context.wrap_socket(listener, server_side=True, do_handshake_on_connect=False)

    def close(self):
        for server in self.servers:
            server.shutdown()
            server.server_close()
