"""Stock Docker, Compose and podman in a guest."""
import shutil
import socket
from pathlib import Path

import pytest

import prepare_containers
from support.images import directory, file, oci_archive, symlink, tar_of
from support.kept import inside, start, succeed
from support.limits import slow
from support.product import PLAIN
from support.registry import PASSWORD, USER, Registry

TRUST = "-v /run/bulkhead/trust:/run/bulkhead/trust:ro --env-file /run/bulkhead/trust/env"
COMPOSE = """
services:
  database:
    image: {image}
    user: postgres
    volumes: [data:/var/lib/postgresql]
    ports: ["5432:5432"]
    command:
      - sh
      - -ec
      - |
        PATH=$$(echo /usr/lib/postgresql/*/bin):$$PATH; export PGDATA=/var/lib/postgresql/data
        [ -d $$PGDATA ] || {{ initdb -NA trust;
        echo host all all all trust >> $$PGDATA/pg_hba.conf; }}
        exec postgres -h '*' -k /tmp
    healthcheck:
      test: [CMD-SHELL, "/usr/lib/postgresql/*/bin/pg_isready -h localhost"]
      interval: 3s
      retries: 100
  test:
    image: {image}
    depends_on: {{database: {{condition: service_healthy}}}}
    command:
      - sh
      - -c
      - >
        /usr/lib/postgresql/*/bin/psql -qAt -h database -U postgres
        -c 'create table if not exists runs (n int)' -c 'insert into runs values (1)'
        -c 'select count(*) from runs'
volumes: {{data: {{}}}}
"""
DAEMON = """#!/bin/sh
echo "$* $LISTEN_FDS $((LISTEN_PID - $$)) $(stat -Lc %F /proc/self/fd/3)" > /run/docker.pid
"""


def test_an_engine_gets_its_store_on_ext4_and_is_started_by_its_first_client(bulkhead, debian):
    """What the slow tests show with the real programs, as far as a shell can."""
    (bulkhead.workspace / "dockerd").write_text(DAEMON)
    shutil.copy(shutil.which("busybox"), bulkhead.workspace)
    bulkhead.detach(*debian, "--name", "w", "--setup", "cp dockerd /bin; chmod +x /bin/dockerd\n"
                    "echo docker:x:77: >> /etc/group")
    assert inside(bulkhead, "w", """cd /var/lib/docker; mkdir lower upper work; echo layer > lower/a
        /workspace/busybox mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work x /mnt
        stat -c '%a %g' /run/docker.sock; [ ! -e /run/docker.pid ]
        cat /run/bulkhead/trust/env; curl -s --unix-socket /run/docker.sock http://d/ || true
        cat /run/docker.pid""") == "660 77\n-H fd:// 1 0 socket\n"
    succeed(bulkhead, "stop", "w")
    succeed(bulkhead, "cp", "w:/var/lib/docker/lower/a", ".")
    assert (bulkhead.workspace / "a").read_text() == "layer\n"


@pytest.fixture
def registry(scratch, network):
    (scratch / "registry").mkdir()
    registry = Registry(scratch / "registry")
    yield registry
    registry.close()


@pytest.fixture
def engines(bulkhead, registry, debian):
    """The sandbox w, which can log in to the registry with a placeholder."""
    if not prepare_containers.ENGINES_TAR.exists():
        pytest.skip("./dev test makes its image when BULKHEAD_TEST_SLOW is set")
    bulkhead.program = [PLAIN / "bulkhead"]
    bulkhead.env["PASSWORD"] = PASSWORD
    return ["--name", "w", "--image", "engines", "--memory", "2G", "--allow", registry.host,
            "--secret", f"PASSWORD@{registry.host}", "--upstream-ca", registry.certificate]


def patiently(bulkhead, script):
    process = bulkhead.spawn("exec", "w", "sh", "-ec", script)
    out, err = process.communicate()
    assert process.returncode == 0, err.decode() + inside(
        bulkhead, "w", "cat /var/log/d*r.log || :")
    return out.decode()


def busybox_image():
    return oci_archive([tar_of(
        directory("bin"),
        file("bin/busybox", Path(shutil.which("busybox")).read_bytes(), mode=0o755),
        *(symlink(f"bin/{name}", "busybox") for name in ("sh", "nc", "cat")))])


@slow("runs containers under emulation")
@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_an_engine_pulls_builds_and_runs_within_the_rules(bulkhead, engines, registry, serve,
                                                          engine):
    server = serve(lambda connection: connection.sendall(b"greetings\n"))
    image = registry.push(busybox_image(), "busybox")
    fetch = f"nc api.world.test {server.port} < /dev/null"
    (bulkhead.workspace / "Dockerfile").write_text(f"FROM {image}\nRUN {fetch} > /built\n")
    bulkhead.detach(*engines, "--allow", f"api.world.test:{server.port}")
    assert patiently(bulkhead, f"""
        echo $PASSWORD | {engine} login -u {USER} --password-stdin {registry.host} >&2
        {engine} build -t mine . >&2
        {engine} run --rm mine sh -c 'cat /built; {fetch}; nc two.test 80 || echo denied'
        {engine} info | grep -io 'driver.*: overlay' | head -1""").lower().split()[:3] == [
        "greetings", "greetings", "denied"]
    assert "two.test" in [each.get("host") for each in bulkhead.events("denied")]
    succeed(bulkhead, "stop", "w")
    start(bulkhead, "w")
    assert patiently(bulkhead, f"{engine} run --rm mine cat /built") == "greetings\n"


@slow("runs PostgreSQL in a container under emulation")
@pytest.mark.timeout(1800)
def test_a_compose_file_with_postgresql_passes_its_test(bulkhead, engines, registry):
    image = registry.push(oci_archive([prepare_containers.DATABASE_TAR.read_bytes()]), "postgres",
                          "--preserve-digests")
    (bulkhead.workspace / "compose.yaml").write_text(COMPOSE.format(image=image))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    bulkhead.detach(*engines, "-p", f"{port}:5432")
    assert patiently(bulkhead, f"""
        echo $PASSWORD | docker login -u {USER} --password-stdin {registry.host} >&2
        docker compose run -T test; docker compose run -T test""").split() == ["1", "2"]
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(bytes.fromhex("0000000804d2162f"))  # Does it speak TLS?
        assert client.recv(1) == b"N"
    ask = (f"{image} curl -so /dev/null -w '%{{http_code}} ' -u {USER}:$PASSWORD "
           f"https://{registry.host}/v2/")
    assert patiently(bulkhead, f"docker run {ask} || :; docker run {TRUST} {ask}") == "000 200 "
