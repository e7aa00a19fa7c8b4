"""`serve --fleet` through E2B's published SDK, on a real Nomad."""
import json
import time

import pytest

import world
from nomad_cluster import JOBS_PER_NODE
from support.api import KEY
from support.fleet import needs_nomad
from support.product import wait_for
from support.repositories import write

pytestmark = [needs_nomad, pytest.mark.timeout(400)]


@pytest.fixture
def front(fleet, bulkhead, api, debian_store):
    bulkhead.env = fleet.user
    return lambda *options: api("--fleet", "--image", "debian", *options)


def holders(cluster, ids):
    return {each["NodeName"] for each in cluster.get("/v1/allocations")
            if any(each["ID"].replace("-", "") in id for id in ids)}


def test_a_program_spreads_over_the_nodes_and_any_front_finds_it(front, fleet, cluster, serve):
    greeter = serve(lambda connection: connection.sendall(b"hello\n"))
    first = front("--allow", f"{world.SERVER}:{greeter.port}")
    ids = first.node(r"""
        const boxes = await Promise.all(Array.from({ length: given.count }, (_, i) =>
            Sandbox.create({ envs: { N: `${i}` }, metadata: { n: `${i}` } })));
        const [box] = boxes, bytes = require("node:crypto").randomBytes(3 << 20);
        for (const [i, each] of boxes.entries())
          assert.equal(await printed(each, "echo $N | tee mine"), `${i}\n`);
        await box.files.write("big", new Blob([bytes]));
        assert(bytes.equals(await box.files.read("big", { format: "bytes" })));
        await assert.rejects(box.files.read("none"), /NotFound/);
        await assert.rejects(box.commands.run("exit 3"), (error) => error.exitCode == 3);
        assert.equal(await printed(box, `cat < /dev/tcp/${given.server}`), "hello\n");
        assert((await box.getMetrics())[0].memUsed > 1 << 20);
        await box.commands.run("python3 -m http.server", { background: true, timeoutMs: 0 });
        return boxes.map((each) => each.sandboxId);""", count=2 * JOBS_PER_NODE,
                     server=f"{world.SERVER}/{greeter.port}")
    assert holders(cluster, ids) == {"a", "b"}
    host = f"8000-{ids[0]}.localhost"
    wait_for(lambda: first.ask("GET", "/mine", Host=host).body == b"0\n", 60)

    began, full = time.monotonic(), first.ask("POST", "/sandboxes", {})
    assert full.status == 429 and "room on a node" in full.json["message"]
    assert time.monotonic() - began < 15
    mine, other = (first.ask("GET", f"/sandboxes/{id}").json for id in ids[:2])
    assert first.enter(mine, "GET", "/files?path=mine").body == b"0\n"
    assert first.enter({**other, "sandboxID": ids[0]}, "GET", "/files?path=mine").status == 401
    assert first.ask("DELETE", f"/sandboxes/{ids[0]}", key="x" + KEY).status == 401

    first.stop()
    assert front().node("""
        const listed = await Sandbox.list().nextItems(), answers = [];
        assert.equal(listed.length, given.ids.length);
        const [one] = await Sandbox.list({ query: { metadata: { n: "1" } } }).nextItems();
        assert.equal(one.sandboxId, given.ids[1]);
        for (const id of given.ids) {
          const box = await Sandbox.connect(id);
          answers.push(await printed(box, "cat mine"));
          await box.kill();
          assert(!(await box.isRunning()) && !(await Sandbox.kill(id)));
        }
        return answers;""", ids=ids) == [f"{number}\n" for number in range(len(ids))]
    wait_for(lambda: fleet.busy() == 0, 60)


def test_what_is_paused_forked_or_built_stays_on_its_node(front, fleet, cluster, bulkhead):
    write(bulkhead.workspace, {"note": "built\n"})
    ids = front().node(r"""
        const box = await Sandbox.create();
        await box.commands.run("echo held > /dev/shm/word");
        await box.pause();
        assert.equal((await box.getInfo()).state, "paused");
        await box.connect();
        const { snapshotId } = await box.createSnapshot(), [fork] = await box.fork();
        await box.kill();
        const clone = await Sandbox.create(snapshotId);
        for (const each of [fork, clone])
          assert.equal(await printed(each, "cat /dev/shm/word"), "held\n");
        assert.equal((await Sandbox.listSnapshots().nextItems()).length, 1);
        await Promise.all([fork.kill(), clone.kill()]);
        assert(await Sandbox.deleteSnapshot(snapshotId));

        await Template.build(Template({ fileContextPath: process.cwd() }).fromImage("debian")
                                 .copy("note", "/etc/"), "noted");
        const built = await Sandbox.create("noted", { timeoutMs: 5000 });
        assert.equal(await printed(built, "cat /etc/note"), "built\n");
        await until(async () => !(await built.isRunning()));
        assert(await Sandbox.deleteSnapshot("noted"));
        await assert.rejects(Sandbox.create("noted"), /no template 'noted'/);
        return [box.sandboxId, fork.sandboxId, clone.sandboxId, snapshotId];""")
    assert len({id[1:33] for id in ids}) == len(holders(cluster, ids)) == 1
    wait_for(lambda: fleet.busy() == 0, 60)


def test_a_sandbox_on_an_isolated_node_is_lost_and_never_replaced(front, fleet, cluster):
    server = front()
    box = server.create()
    node, = holders(cluster, [box["sandboxID"]])
    cluster.kill("server")
    assert server.enter(box, "GET", "/files?path=/etc/hostname").status == 200
    cluster.launch("server")
    wait_for(lambda: cluster.attempt("node", "status").returncode == 0)
    fleet.await_takers("a", "b")

    fleet.operate("isolate", node)
    wait_for(lambda: server.ask("GET", f"/sandboxes/{box['sandboxID']}").status == 410)
    reply = server.enter(box, "GET", "/files?path=/etc/hostname")
    assert reply.status == 410 and f"its node {node} was isolated" in reply.json["message"]
    server.node("""
        await assert.rejects(Sandbox.connect(given.id), /is lost/);
        const held = new Sandbox({ ...given.box, sandboxId: given.id, envdVersion: "0.6.4" });
        await assert.rejects(held.files.read("x"), /is lost/);
        await assert.rejects(held.files.list("x"), /is lost/);
        await assert.rejects(held.commands.run("true"), /is lost/);
        assert.deepEqual(await Sandbox.list().nextItems(), []);
        assert(!(await Sandbox.kill(given.id)));
        assert.equal(await printed(await Sandbox.create(), "echo on"), "on\\n");""",
                id=box["sandboxID"], box={"envdAccessToken": box["envdAccessToken"]})
    records = cluster.home(node).glob("state/sandboxes/*/record.json")
    assert box["sandboxID"] in [json.loads(path.read_text())["name"] for path in records]
