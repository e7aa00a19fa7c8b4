"""Stock clients in real guests, against real servers."""
import contextlib
import hashlib
import json
import os
import shutil
import sqlite3
import ssl
import subprocess
from pathlib import Path

import pytest

import prepare
import prepare_secrets
from support.images import as_another_user
from support.inspected import STARS, VALUE, certificate
from support.kept import start, succeed
from support.origin import BASIC, CLOSED, OPEN, Origin, write
from support.product import ACCEL, PLAIN, children
from support.servers import MIB, seeded_bytes

PRELUDE = r"""
set -e
open=open.world.test:$PORT closed=closed.world.test:$PORT
# Emulated, every client would take seconds to load the public authorities. So the bundle keeps
# only its last, which Bulkhead has added, and gains the one for the host that is not inspected.
tac $SSL_CERT_FILE | sed /BEGIN/q | tac | cat - world.pem > bundle; cat bundle > $SSL_CERT_FILE
cat world.pem >> $NODE_EXTRA_CA_CERTS
"""


def from_both(tool):
    return [f"{tool} open", f"{tool} closed"]


# Each client's script, and what it prints.
CLIENTS = {
    "curl": (r"""
        curl -sS https://$open/echo
        curl -sS --compressed -w '%{http_version}\n' -H "Authorization: Bearer $TOKEN" \
            https://$closed/echo
        env -i curl -sS --http1.1 -u user:$TOKEN https://$closed/echo
    """, ["got ", f"got Bearer {STARS}", "2", "got Basic dXNlcj".ljust(len(BASIC) + 10, "*")]),
    "git": (r"""
        for url in https://$open https://user:$TOKEN@$closed; do
            git clone -q $url/git/thing.git
            (cd thing; cat said; cp ../large .; git add large
             git -c user.name=a -c user.email=a commit -qm more
             git -c http.postBuffer=65536 push -q)
            rm -r thing
        done
    """, from_both("git")),
    "apt": (r"""
        printf 'deb [trusted=yes] https://%s/apt ./\n' $open $closed > /etc/apt/sources.list
        echo "machine $closed login user password $TOKEN" > /etc/apt/auth.conf
        rm -rf /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/*
        apt="apt-get -qq -o Dir::State::status=/dev/null -o Acquire::Languages=none"
        $apt update; $apt download open closed
        for name in open closed; do dpkg-deb -x $name*.deb deb; cat deb/usr/share/$name; done
    """, from_both("apt")),
    "pip": (r"""
        pip install -q --no-compile --target site open closed \
            -i https://$open/simple --extra-index-url https://user:$TOKEN@$closed/simple
        cat site/open.txt site/closed.txt
    """, from_both("pip")),
    "python": (r"""
        python3 -IS -c 'if True:
            import socket, ssl, sys
            context = ssl.create_default_context()
            context.verify_flags |= ssl.VERIFY_X509_STRICT
            host, port = sys.argv[1].split(":")
            tls = context.wrap_socket(socket.create_connection((host, port)), server_hostname=host)
            print(tls.getpeercert()["issuer"][0][0][1])' $closed
    """, ["Bulkhead"]),
    "npm": (r"""
        printf '%s\n' @open:registry=https://$open/npm/ @closed:registry=https://$closed/npm/ \
            "//$closed/npm/:_authToken=\${TOKEN}" update-notifier=false audit=false > .npmrc
        npm install -s @open/thing @closed/thing
        cat node_modules/@{open,closed}/thing/said
    """, from_both("npm")),
    "java": (r"""
        keytool -J-Xint -list -keystore /etc/bulkhead/truststore.jks -storepass changeit |
            grep -c trustedCertEntry | awk '{ print ($1 > 100) }'
        java -Xint Get https://$closed/echo
    """, ["1", f"got Bearer {STARS}"]),
    "update-ca-certificates": (r"""
        update-ca-certificates --fresh --hooksdir /nowhere > /dev/null
        env -i curl -sS -H "Authorization: Bearer $TOKEN" https://$closed/echo
    """, [f"got Bearer {STARS}"]),
}
JAVA = """
class Get {
    public static void main(String[] url) throws Exception {
        var connection = new java.net.URL(url[0]).openConnection();
        connection.setRequestProperty("Authorization", "Bearer " + System.getenv("TOKEN"));
        connection.getInputStream().transferTo(System.out);
    }
}
"""
SLOW = pytest.mark.skipif(
    not (os.environ.get("BULKHEAD_TEST_SLOW") and shutil.which("javac")),
    reason="takes minutes; install a JDK and set BULKHEAD_TEST_SLOW=1")


@pytest.fixture
def origin(bulkhead, scratch, network):
    if not prepare_secrets.SERVERS.exists():
        pytest.skip("nginx could not be fetched here")
    bulkhead.env["TOKEN"] = VALUE
    made = Origin(scratch / "origin")
    yield made
    made.close()


@pytest.fixture
def clients(bulkhead):
    if not prepare_secrets.CLIENTS_TAR.exists():
        pytest.skip("mmdebstrap could not make a Debian root here")
    (bulkhead.home / "state/images").symlink_to(prepare.HOME / "state/images")
    return ["--image", "clients"]


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("names, proxied", [
    pytest.param("curl git apt pip python npm", False, id="directly"),
    pytest.param("curl git", True, id="some-through-tinyproxy"),
    pytest.param(" ".join(CLIENTS), True, id="all-through-tinyproxy", marks=SLOW)])
def test_stock_clients_work_with_a_secret_and_without(bulkhead, origin, clients, names, proxied):
    origin.publish()
    shutil.copy(certificate("ca.pem"), bulkhead.workspace / "world.pem")
    large = write(bulkhead.workspace / "large", seeded_bytes(MIB // 4))  # so git pushes in chunks
    if "java" in names:
        source = write(bulkhead.workspace / "Get.java", JAVA)
        subprocess.check_call(["javac", "--release", "17", source])
    proxy = ["--upstream-proxy", origin.start_proxy()] if proxied else []
    scripts, expected = zip(*(CLIENTS[name] for name in names.split()))
    process = bulkhead.spawn("run", "--accel", ACCEL, *clients, *origin.access(), *proxy, "-e",
                             f"PORT={origin.port}", "--", "bash", "-c", PRELUDE + "".join(scripts))
    printed, complaints = process.communicate()
    assert (process.returncode, printed.decode().splitlines()) == (0, sum(expected, [])), complaints
    for host in OPEN, CLOSED:
        pushed = subprocess.check_output(["git", "-C", origin.root / host / "thing.git", "show",
                                          "main:large"])
        assert pushed == large.read_bytes()
    assert not [line for line in origin.seen() if "placeholder" in line]
    flows = bulkhead.events("connect")
    assert {(each["host"], each["inspected"]) for each in flows} == {(OPEN, False), (CLOSED, True)}
    if proxied:
        assert (origin.root / "proxy.log").read_text().count("): CONNECT ") >= len(flows)


@SLOW
@pytest.mark.timeout(1200)
def test_chromium_and_programs_under_sudo_trust_the_ca_of_each_run(bulkhead, origin, desktop):
    subprocess.check_call(["javac", "--release", "17",
                           write(bulkhead.workspace / "Get.java", JAVA)])
    write(origin.root / CLOSED / "page.html", "<p>seen by a browser</p>")
    browse = ("chromium-headless-shell --no-sandbox --disable-gpu --no-zygote --dump-dom "
              f"https://user:$TOKEN@{CLOSED}:{origin.port}/page.html")
    url = f"https://{CLOSED}:{origin.port}/echo"
    bulkhead.detach(*desktop, *origin.access(), "--name", "box", "--memory", "2G", "--user", "me",
                    "--setup", """set -e; install -d -o 1000 /home/me
                        echo me:*:1000:100::/home/me:/bin/sh >> /etc/passwd
                        echo 'me ALL=NOPASSWD: ALL' > /etc/sudoers.d/me
                        chmod 440 /etc/sudoers.d/me""")

    def run(script):
        printed, complaints = bulkhead.spawn("exec", "box", "sh", "-c", script).communicate()
        return (printed + complaints).decode()
    assert "seen by a browser" in run(browse)
    for java in "sudo env TOKEN=$TOKEN java", "env -i TOKEN=$TOKEN /usr/bin/java":
        assert f"got Bearer {STARS}" in run(f"{java} -Xint Get {url}")
    assert "401" in run(f"""sudo node -e 'https.get("{url}", r => console.log(r.statusCode))'""")
    assert run("sudo visudo -cq; JAVA_TOOL_OPTIONS=-javaagent:own sudo env | grep JAVA") == ""
    succeed(bulkhead, "stop", "box")
    start(bulkhead, "box")
    assert "seen by a browser" in run(browse)
    assert "seen by a browser" in run(f"sudo {browse}")


def test_the_store_for_nss_is_a_database_with_the_ca(bulkhead):
    result = bulkhead.shell(
        "cp /etc/bulkhead/ca.pem /etc/bulkhead/nssdb/cert9.db .; find ~/.pki -user 4321 -type f",
        "--allow", "GET https://a.test/**", "--user", "4321", "-e", "HOME=/tmp", "--out", "ca.pem",
        "--out", "cert9.db", "--out-dir", ".")
    assert result.stdout == b"/tmp/.pki/nssdb/pkcs11.txt\n", result.stderr
    der = ssl.PEM_cert_to_DER_cert((bulkhead.workspace / "ca.pem").read_text())
    with contextlib.closing(sqlite3.connect(bulkhead.workspace / "cert9.db")) as store:
        assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert store.execute("SELECT a11, ace5363b4 FROM nssPublic").fetchall() == [
            (der, None), (None, hashlib.sha1(der).digest())]


def memory_of(pid):
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(each, 16) for each in line.split()[0].split("-"))
            for at in range(start, end if line.split()[1][0] == "r" else start, 16 * MIB):
                try:
                    yield os.pread(memory.fileno(), min(16 * MIB + 4096, end - at), at)
                except (OSError, OverflowError):
                    break


def data_of(path):
    """Without the holes."""
    with open(path, "rb", 0) as file:
        at = 0
        try:
            while True:
                start = file.seek(at, os.SEEK_DATA)
                at = file.seek(start, os.SEEK_HOLE)
                yield os.pread(file.fileno(), at - start, start)
        except OSError:
            return


def found_in(blocks, texts):
    return {text for block in blocks for text in texts if text.encode() in block}


def test_p5_a_secret_is_only_in_the_courier(bulkhead, scratch, origin):
    minted = "minted_" + VALUE[::-1]
    write(scratch / "issued", json.dumps({"token": minted, "expires_in": 3600}))
    bulkhead.program = [PLAIN / "bulkhead"]
    bulkhead.env["ALIAS"] = f"user:{VALUE}"
    process = bulkhead.start_shell(
        f"""wget -qO /workspace/echo https://$ALIAS@{CLOSED}:{origin.port}/echo 2> /dev/null &&
            wget -qO- --header "Authorization: Bearer $TOKEN" --header "X-Key: $MINTED" \
                https://{CLOSED}:{origin.port}/echo >> /workspace/echo 2> /dev/null &&
            sync && echo ready && echo $TOKEN && cat /workspace/echo && sleep 600""",
        *origin.access(), "--name", "kept", "-e", "TOKEN", "-e", "ALIAS", "--secret-header",
        "MINTED=X-Key", "--secret", f"MINTED@{CLOSED}:{origin.port}", "--secret-command",
        f"MINTED=cat {scratch}/issued")
    placeholder, _, echoed = (process.stdout.readline().decode().strip() for _ in range(3))
    assert echoed == f"got Bearer {STARS}"
    assert [each["name"] for each in bulkhead.events("secret")] == ["TOKEN", "TOKEN", "MINTED"]
    secrets = {VALUE[8:], minted[16:], BASIC[16:-4]}  # free() overwrites the first bytes
    pids = {**children(process.pid), "supervisor": process.pid}
    found = {name: found_in(memory_of(pid), {*secrets, placeholder}) for name, pid in pids.items()}
    assert found.pop("bulkhead-courie") >= {VALUE[8:], minted[16:]}, "the search finds nothing"
    assert placeholder in found["qemu-system-x86"] and "bulkhead-inspec" in found
    assert [name for name, texts in found.items() if texts & secrets] == []
    for pid in pids.values():
        assert not found_in([Path(f"/proc/{pid}/{name}").read_bytes()
                             for name in ("environ", "cmdline")], secrets)
    process.terminate()
    assert not found_in(process.communicate(), secrets)
    files = [path for place in (bulkhead.home / "state", bulkhead.workspace)
             for path in place.rglob("*") if path.is_file()]
    on_disk = found_in((block for path in files for block in data_of(path)), {*secrets, STARS})
    assert on_disk == {STARS}


def test_a_user_without_privileges_cannot_look_into_the_supervisor(bulkhead, scratch, origin):
    user = as_another_user(bulkhead, scratch)
    if not user:
        pytest.skip("needs a second user")
    process = bulkhead.start_shell("echo ready; sleep 600", *origin.access(), "--cold", **user)
    jailed = children(process.pid)
    assert bulkhead.events("start")[0]["jail"]["namespaces"] == \
        json.loads(bulkhead("doctor", "--json", **user).stdout)["jail"]["namespaces"]
    for pid, is_hidden in [(process.pid, True), (jailed["bulkhead-courie"], True),
                           (jailed["bulkhead-inspec"], True), (jailed["bulkhead-gate"], False)]:
        look = subprocess.run(["cat", f"/proc/{pid}/environ"], capture_output=True, **user)
        assert (b"Permission denied" in look.stderr) == is_hidden


def test_the_setup_has_no_secret_and_its_image_no_trace_of_the_ca(bulkhead, origin):
    get = f'wget -qO- --header "Authorization: Bearer $TOKEN" https://{CLOSED}:{origin.port}'
    setup = f"cat $SSL_CERT_FILE > /tmp/was; echo theirs >> $SSL_CERT_FILE; ! {get}/setup"
    result = bulkhead.shell(f"cmp /tmp/was /etc/bulkhead/ca.pem && {get}/echo", *origin.access(),
                            "--setup", setup, "--save-image", "saved", "--setup-allow",
                            f"GET https://{CLOSED}:{origin.port}/setup")
    assert result.stdout.decode() == f"got Bearer {STARS}\n", result.stderr
    assert [line.split()[4] for line in origin.seen()] == ["/echo"]
    assert [each["reason"] for each in bulkhead.events("denied")] == ["secret-unavailable"]
    later = bulkhead.shell("find /etc /usr/local -ipath '*bulkhead*'; ls -A /root; "
                           "cat /etc/ssl/certs/*; echo $SSL_CERT_FILE", "--image", "saved",
                           "--cold")
    assert later.stdout == b"theirs\n\n"


def test_p5_a_setups_secret_is_nowhere_once_the_command_runs(bulkhead, origin):
    bulkhead.program = [PLAIN / "bulkhead"]
    to = f"{CLOSED}:{origin.port}"
    get = f'wget -qO- --header "Authorization: Bearer $(cat /held)" https://{to}/echo 2> /dev/null'
    process = bulkhead.start_shell(
        f"echo ready; cat /got; echo ${{TOKEN-unset}}; {get} || echo refused; sleep 600",
        "--name", "kept", "--setup", f"echo $TOKEN > /held; {get} > /got", "--setup-allow", to,
        "--allow", f"GET https://{to}/**", "--setup-secret", f"TOKEN@{to}", "--secret-header",
        "TOKEN=Authorization", "--upstream-ca", certificate("ca.pem"))
    assert [process.stdout.readline().decode() for _ in range(3)] == [
        f"got Bearer {STARS}\n", "unset\n", "refused\n"]
    assert [line.split()[2] for line in origin.seen()] == ["200"]
    listed = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
    for pid in process.pid, *listed.split():
        assert not found_in(memory_of(pid), {VALUE[16:]}), Path(f"/proc/{pid}/comm").read_text()
    process.terminate()
    process.communicate()
    stored, = bulkhead.home.glob("state/**/specification")
    assert b"TOKEN" not in stored.read_bytes()
    del bulkhead.env["TOKEN"]
    assert bulkhead("start", "kept", "--", "true").returncode == 0


def test_the_mcp_server_passes_secrets_on_and_hides_them(bulkhead, origin):
    server = bulkhead.spawn("mcp", "--accel", ACCEL, *origin.access(), stdin=subprocess.PIPE,
                            bufsize=0)

    def ask(method, **parameters):
        server.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method,
                                       "params": parameters}).encode() + b"\n")
        return json.loads(server.stdout.readline())["result"]
    assert "$TOKEN stands for" in ask("initialize", protocolVersion="2025-06-18")["instructions"]
    name = ask("tools/call", name="create_sandbox", arguments={})["content"][0]["text"]
    said = ask("tools/call", name="run_command", arguments={"sandbox": name, "command": (
        f"wget -qO- https://user:$TOKEN@{CLOSED}:{origin.port}/echo; ls $SSL_CERT_FILE")})
    assert "got Basic dXNlcj****" in said["content"][0]["text"] and not said["isError"]
    assert VALUE.encode() not in Path(f"/proc/{server.pid}/environ").read_bytes()
    server.communicate()
