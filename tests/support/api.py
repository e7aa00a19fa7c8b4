"""`bulkhead serve`, and its clients: the published SDKs, and plain HTTP."""
import http.client
import json
import subprocess
from dataclasses import dataclass
from email.message import Message

import pytest

import prepare_api
from support.product import ACCEL

KEY = "e2b_" + "0123456789" * 4
SCRIPT = """
import assert from "node:assert/strict";
import {{ createRequire }} from "node:module";
const require = createRequire("{modules}/");
const e2b = require("{package}"), {{ Sandbox, Template }} = e2b, given = {given};
const until = async (test) => {{
  while (!(await test())) await new Promise((wake) => setTimeout(wake, 50));
}};
const printed = async (box, line, options) => (await box.commands.run(line, options)).stdout;
console.log(JSON.stringify((await (async () => {{ {body} }})()) ?? null));
process.exit();
"""


@dataclass
class Reply:
    status: int
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Api:
    def __init__(self, bulkhead, *options):
        self.bulkhead, self.options, self.port = bulkhead, options, 0
        self.start()

    def start(self):
        machine = [] if "--fleet" in self.options else ["--accel", ACCEL]
        self.process = self.bulkhead.spawn(
            "serve", *machine, "--listen", self.port, *self.options,
            env={**self.bulkhead.env, "BULKHEAD_API_KEY": KEY})
        lines = [self.process.stdout.readline().decode() for _ in range(3)]
        assert all(lines), self.process.stderr.read()
        self.env = dict(line.split()[1].split("=") for line in lines) | {"E2B_API_KEY": KEY}
        self.port = int(self.env["E2B_API_URL"].rpartition(":")[2])

    def stop(self):
        self.process.kill()
        self.process.wait()

    def sandboxes(self):
        return json.loads(self.bulkhead("ps", "--json").stdout)["sandboxes"]

    def close(self):
        self.stop()
        self.bulkhead.detached += [each["id"] for each in self.sandboxes()]

    def node(self, body, package="e2b", modules=prepare_api.SDKS, **given):
        """Runs the body of an async function, and returns what that does."""
        if not modules.exists():
            pytest.skip("needs Node.js and npm, for the SDK")
        script = SCRIPT.format(modules=modules, package=package, given=json.dumps(given), body=body)
        result = subprocess.run(["node", "--input-type=module"], input=script, text=True,
                                capture_output=True, cwd=self.bulkhead.workspace,
                                timeout=self.bulkhead.timeout * 2,
                                env={**self.bulkhead.env, **self.env})
        assert result.returncode == 0, result.stderr[-3000:]
        return json.loads(result.stdout.splitlines()[-1])

    def ask(self, method, path, body=None, key=KEY, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body,
                           {**({"X-API-Key": key} if key else {}), **headers})
        reply = connection.getresponse()
        answer = Reply(reply.status, reply.headers, reply.read())
        connection.close()
        return answer

    def create(self, **body):
        reply = self.ask("POST", "/sandboxes", {"timeout": 600, **body})
        assert reply.status == 201, reply.body
        return reply.json

    def enter(self, box, method, path, body=None, **headers):
        """A call of the data plane."""
        return self.ask(method, path, body, key=None, **{
            "e2b_sandbox_id": box["sandboxID"], "x_access_token": box["envdAccessToken"],
            **headers})

    def shell(self, box, script):
        return self.bulkhead("exec", box["sandboxID"], "sh", "-c", script).stdout.decode()


@pytest.fixture
def api(bulkhead, network):
    """Starts a server with those options."""
    started = []

    def start(*options):
        started.append(Api(bulkhead, *options))
        return started[-1]
    yield start
    for each in started:
        each.close()
