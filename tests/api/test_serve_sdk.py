"""`bulkhead serve`, through E2B's published JavaScript SDK."""
import json

import pytest

import prepare
import prepare_api
from support.limits import slow
from support.repositories import write

pytestmark = pytest.mark.timeout(400)


@pytest.mark.parametrize("package", ["e2b", "e2b-oldest"])
def test_commands_terminals_and_files(api, debian, package):
    server = api(*debian)
    name = server.node(r"""
        const box = await Sandbox.create({ envs: { A: "é" }, metadata: { job: "a b" } });
        assert.equal(await printed(box, "echo $A $B $(id -un) $PWD", { envs: { B: "b" } }),
                     "é b user /home/user\n");
        assert.equal(await printed(box, "id -un; pwd", { user: "root", cwd: "/tmp" }),
                     "root\n/tmp\n");
        await assert.rejects(box.commands.run("echo no >&2; exit 3"),
                             (error) => error.exitCode == 3 && error.stderr == "no\n");

        const cat = await box.commands.run("head -n 1", { background: true, stdin: true });
        await cat.disconnect();
        const other = await Sandbox.connect(box.sandboxId);
        assert.deepEqual((await other.commands.list()).map((each) => each.pid), [cat.pid]);
        const again = await other.commands.connect(cat.pid);
        await other.commands.sendStdin(cat.pid, "one\ntwo\n");
        assert.equal((await again.wait()).stdout, "one\n");
        const sleeper = await box.commands.run("sleep 1000", { background: true });
        assert(await sleeper.kill());
        await assert.rejects(sleeper.wait());
        assert(!(await box.commands.kill(99999)));

        let screen = "";
        const terminal = await box.pty.create({
          cols: 80, rows: 24, onData: (bytes) => { screen += Buffer.from(bytes); } });
        await box.pty.resize(terminal.pid, { cols: 100, rows: 31 });
        await box.pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
        await terminal.wait();
        assert.match(screen, /31 100/);

        await box.files.makeDir("seen");
        const events = [], bytes = require("node:crypto").randomBytes(3 << 20);
        const watch = await box.files.watchDir("seen", (event) => events.push(event),
                                               { recursive: true });
        await box.files.write("seen/big", new Blob([bytes]));
        await box.files.write([{ path: "seen/a/é x", data: "x" }, { path: "empty", data: "" }]);
        await until(() => events.some((event) => event.name == "big" && event.type == "write"));
        await watch.stop();
        assert(bytes.equals(await box.files.read("seen/big", { format: "bytes" })));
        await box.files.rename("seen/a", "seen/b");
        assert.deepEqual((await box.files.list("seen", { depth: 2 })).map((each) => each.name)
                             .sort(), ["b", "big", "é x"]);
        assert.equal((await box.files.getInfo("seen/big")).owner, "user");
        assert.equal(await (await fetch(await box.downloadUrl("seen/b/é x"))).text(), "x");
        await box.files.remove("seen");
        assert(!(await box.files.exists("seen")));
        await assert.rejects(box.files.read("seen/big"), /NotFound/);

        assert((await box.getMetrics())[0].memUsed > 1 << 20);
        const found = (job) => Sandbox.list({ query: { metadata: { job } } }).nextItems();
        assert.deepEqual([(await found("a b")).length, (await found("a")).length], [1, 0]);
        return box.sandboxId;""", package)
    assert [each["name"] for each in server.sandboxes()] == [name]
    assert server.node("""
        const box = await Sandbox.connect(given.name);
        await box.kill();
        await assert.rejects(Sandbox.connect(given.name), /not found/i);
        return box.isRunning();""", package, name=name) is False
    assert server.sandboxes() == []


def test_pause_snapshot_and_fork_keep_a_running_command(api, debian):
    api(*debian).node(r"""
        const box = await Sandbox.create();
        const reader = await box.commands.run("n=41; read more; echo $((n + more))",
                                              { background: true, stdin: true });
        await reader.disconnect();
        const snapshot = await box.createSnapshot();
        const clone = await Sandbox.create(snapshot.snapshotId);
        const [fork] = await box.fork();
        await box.pause();
        assert.equal((await box.getInfo()).state, "paused");
        await assert.rejects(box.commands.run("true"));
        for (const [more, each] of [await Sandbox.connect(box.sandboxId), clone, fork].entries()) {
          const joined = await each.commands.connect(reader.pid);
          await each.commands.sendStdin(reader.pid, `${more}\n`);
          assert.equal((await joined.wait()).stdout, `${41 + more}\n`);
        }
        assert(await Sandbox.deleteSnapshot(snapshot.snapshotId));
        assert.equal(await printed(clone, "echo on"), "on\n");""")


def test_the_builder_makes_a_template_with_its_server_running(api, bulkhead, debian):
    write(bulkhead.workspace, {"site/index.html": "built\n", "site/deep/x": "x", "note": "n\n"})
    server = api(*debian)
    server.node(r"""
        const options = { fileContextPath: process.cwd() }, lines = [];
        await Template.build(
            Template(options).fromImage("debian").setEnvs({ PATH: "/opt/bin:$PATH", A: "a" })
                .setWorkdir("/srv/app").copy("site", "www").copy("note", "/etc/", { mode: 0o600 })
                .runCmd("echo step $A | tee made")
                .setStartCmd("python3 -m http.server -d www", "curl -sf localhost:8000"),
            "site", { onBuildLogs: (entry) => lines.push(entry.message) });
        assert(lines.includes("step a"));
        const box = await Sandbox.create("site");
        assert.equal(await printed(box, `curl -s localhost:8000; cat made www/deep/x; echo $A $PWD
                                         stat -c '%U %a' /etc/note`),
                     "built\nstep a\nxa /srv/app\nuser 600\n");
        await assert.rejects(Template.build(Template(options).fromTemplate("site").runCmd("exit 7"),
                                            "bad"), /exit status 7/);
        await assert.rejects(Sandbox.create("bad"), /no template 'bad'/);
        await assert.rejects(Template.build(Template(options).fromImage("other"), "bad"),
                             /--allow-image/);""")
    assert len(server.sandboxes()) == 1


@pytest.fixture
def interpreter(bulkhead):
    if not prepare_api.INTERPRETER_TAR.exists():
        pytest.skip("mmdebstrap could not make a Debian root here")
    (bulkhead.home / "state/images").symlink_to(prepare.HOME / "state/images")
    bulkhead.timeout = 400
    return ["--image", "interpreter"]


@slow("Jupyter's kernel and matplotlib take a minute to start under emulation")
def test_run_code_keeps_variables_and_draws(api, interpreter):
    api(*interpreter).node(r"""
        const box = await Sandbox.create({ timeoutMs: 900000 });
        const run = (code, more) => box.runCode(code, { timeoutMs: 300000, requestTimeoutMs: 300000,
                                                        ...more });
        assert.deepEqual((await run("x = 20; print('é')")).logs.stdout.join(""), "é\n");
        assert.equal((await run("x + 1")).text, "21");
        assert.equal((await run("1 / 0")).error.name, "ZeroDivisionError");
        assert.equal((await run("import os; os.environ['A']", { envs: { A: "a" } })).text, "'a'");
        const plot = await run("import matplotlib.pyplot as p; p.plot([1, x]); p.show()");
        assert.equal(Buffer.from(plot.results[0].png, "base64").toString("latin1", 1, 4), "PNG");
        await assert.rejects(run("while True: pass", { timeoutMs: 20000 }), /timed out/i);
        assert.equal((await run("x")).text, "20");
        const context = await box.createCodeContext({ cwd: "/tmp", requestTimeoutMs: 300000 });
        assert.equal((await run("x", { context })).error.name, "NameError");
        await box.removeCodeContext(context);""", "@e2b/code-interpreter")


@slow("the framework is a large download")
def test_a_framework_runs_a_tool_call(api, bulkhead, debian):
    server = api(*debian)
    heard = server.node(r"""
        const { run, setTracingDisabled, Usage } = require("@openai/agents");
        const { SandboxAgent, shell } = require("@openai/agents/sandbox");
        const { E2BSandboxClient } = require("@openai/agents-extensions/sandbox/e2b");
        const heard = [], model = {
          async getResponse({ input }) {
            const result = [input].flat().find((item) => item.type == "function_call_result");
            heard.push(result?.output);
            return { usage: new Usage(), output: [result
              ? { type: "message", role: "assistant", status: "completed",
                  content: [{ type: "output_text", text: "done" }] }
              : { type: "function_call", callId: "1", name: "exec_command", status: "completed",
                  arguments: JSON.stringify({ cmd: "echo $((6 * 7)) on $(hostname)" }) }] };
          },
        };
        setTracingDisabled(true);
        const agent = new SandboxAgent({ name: "test", model, capabilities: [shell()] });
        const result = await run(agent, "Go", { sandbox: { client: new E2BSandboxClient() } });
        assert.equal(result.finalOutput, "done");
        return heard;""", modules=prepare_api.FRAMEWORK)
    assert "42 on " in json.dumps(heard[1])
    assert list((bulkhead.home / "state/events").iterdir())
