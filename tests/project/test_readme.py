"""The README's examples, word for word. The image that they name is Debian's, under that name."""
import hashlib
import json
import re
import shlex
import shutil
from pathlib import Path

from support.fleet_nodes import RealNodes
from support.product import assert_refused, image_record

README = (Path(__file__).parents[2] / "README.md").read_text()
EXAMPLES = [shlex.split(line)[1:] for block in re.findall(r"(?s)```sh\n(.*?)```", README)
            for line in block.splitlines() if line.startswith("bulkhead ")]
MAKEFILE = """\
test:
\t-curl -s https://pypi.org
\techo passed > report.xml
fix:
\techo $$GH_TOKEN > fixed
"""


def lend_image(bulkhead, store, name):
    """Without importing it again."""
    (record, file), images = image_record(store, "debian"), bulkhead.home / "state/images"
    images.mkdir(exist_ok=True)
    if not (images / file.name).exists():
        (images / file.name).symlink_to(file)
    (images / f"{hashlib.sha256(name.encode()).hexdigest()}.json").write_text(
        json.dumps({**record, "name": name}))


def test_the_examples(bulkhead, debian_store, network, nomad):
    agent, job, detached, *review, api, fleet_job, front, serve, audit = EXAMPLES
    assert_refused(bulkhead(*agent), "OPENAI_API_KEY")  # tests/agents has the rest
    lend_image(bulkhead, debian_store, job[job.index("--image") + 1])
    (bulkhead.workspace / "Makefile").write_text(MAKEFILE)
    bulkhead.env["GH_TOKEN"] = "made-up-for-this-test"
    result = bulkhead(*job)
    assert (bulkhead.workspace / "bulkhead-out/report.xml").read_text() == "passed\n", result.stderr
    assert re.search(r"bulkhead: denied .*", README)[0] in result.stderr

    bulkhead.detached.append("work")
    for example in detached, *review:
        result = bulkhead(*example)
        assert result.returncode == 0, result.stderr
    seen = (bulkhead.workspace / "fixed").read_text().strip()
    assert seen and seen != bulkhead.env["GH_TOKEN"]

    lend_image(bulkhead, debian_store, api[api.index("--image") + 1])
    server = bulkhead.spawn(*api)
    assert server.stdout.readline().startswith(b"export E2B_API_URL=")
    server.terminate()
    server.wait(30)

    (bulkhead.workspace / "bulkhead-out/report.xml").unlink()
    nodes = RealNodes(nomad, bulkhead)
    shutil.copytree(bulkhead.home / "state/images", nodes.home / "state/images", symlinks=True)
    result = bulkhead(*fleet_job)
    assert (bulkhead.workspace / "bulkhead-out/report.xml").read_text() == "passed\n", result.stderr
    assert bulkhead.spawn(*front).stdout.readline().startswith(b"export E2B_API_URL=")

    assert b"listening on vm1.sock" in bulkhead.spawn(*serve).stderr.readline()
    result = bulkhead(*audit)
    assert result.returncode in (0, 1, 3) and b"CVE-2026-99999" in result.stdout
