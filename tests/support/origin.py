"""nginx with git's HTTP back end and a package for apt, pip and npm; and tinyproxy."""
import base64
import hashlib
import io
import json
import os
import socket
import subprocess
import tarfile
import zipfile

import world
from prepare_secrets import SERVERS
from support.inspected import VALUE, certificate
from support.product import wait_for
from support.servers import world_socket

OPEN, CLOSED = "open.world.test", "closed.world.test"
BASIC = base64.b64encode(f"user:{VALUE}".encode()).decode()

NGINX = """
daemon off; master_process off; user root root; pid nginx.pid; error_log stderr;
events {{}}
http {{
    log_format seen '$host $server_protocol $status $request_method $uri "$http_authorization"';
    access_log access.log seen;
    client_body_temp_path tmp; fastcgi_temp_path tmp; proxy_temp_path tmp;
    scgi_temp_path tmp; uwsgi_temp_path tmp;
    client_max_body_size 0; log_not_found off;
    types {{ text/html html; }}
    default_type application/json;
    gzip on; gzip_types *; gzip_min_length 1;
    map_hash_bucket_size 256;
    map "$host $http_authorization" $is_stranger {{
        default 1;
        "{open} " 0;
        "{closed} Bearer {value}" 0;
        "{closed} Basic {basic}" 0;
    }}
    server {{
        listen {address} ssl http2;
        ssl_certificate {pem}; ssl_certificate_key {key};
        ssl_protocols TLSv1.2 TLSv1.3;
        root $host;
        add_header WWW-Authenticate 'Basic realm="tests"' always;
        if ($is_stranger) {{ return 401; }}
        location = /echo {{ return 200 "got $http_authorization\\n"; }}
        location ~ ^/git(/.*) {{
            fastcgi_pass unix:{root}/cgi.sock;
            fastcgi_param SCRIPT_FILENAME {backend};
            fastcgi_param GIT_PROJECT_ROOT {root}/$host;
            fastcgi_param GIT_HTTP_EXPORT_ALL 1;
            fastcgi_param REMOTE_USER user;
            fastcgi_param PATH_INFO $1;
            fastcgi_param QUERY_STRING $query_string;
            fastcgi_param REQUEST_METHOD $request_method;
            fastcgi_param CONTENT_TYPE $content_type;
            fastcgi_param CONTENT_LENGTH $content_length;
        }}
    }}
}}
"""


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def publish_for_apt(root, name):
    control = f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: -\n"
    write(root / "build/DEBIAN/control", control)
    write(root / f"build/usr/share/{name}", f"apt {name}\n")
    package = write(root / f"apt/{name}.deb", b"")
    subprocess.check_output(["dpkg-deb", "--root-owner-group", "-b", root / "build", package])
    write(root / "apt/Packages", f"{control}Filename: {name}.deb\nSize: {package.stat().st_size}\n"
                                 f"SHA256: {hashlib.sha256(package.read_bytes()).hexdigest()}\n")


def publish_for_pip(root, name):
    wheel = f"{name}-1-py3-none-any.whl"
    write(root / f"simple/{name}/index.html", f'<!DOCTYPE html><a href="{wheel}">{wheel}</a>')
    with zipfile.ZipFile(root / f"simple/{name}/{wheel}", "w") as archive:
        archive.writestr(f"{name}.txt", f"pip {name}\n")
        for file, text in [("METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n"),
                           ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"),
                           ("RECORD", "")]:
            archive.writestr(f"{name}-1.dist-info/{file}", text)


def publish_for_npm(root, name, url):
    about = {"name": f"@{name}/thing", "version": "1.0.0"}
    with tarfile.open(write(root / "npm/thing.tgz", b""), "w:gz") as archive:
        for file, text in ("package.json", json.dumps(about)), ("said", f"npm {name}\n"):
            entry = tarfile.TarInfo(f"package/{file}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    write(root / f"npm/@{name}/thing", json.dumps({
        **about, "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": {**about, "dist": {"tarball": f"{url}/npm/thing.tgz"}}}}))


def publish_for_git(root, name):
    write(root / "first/said", f"git {name}\n")
    subprocess.check_call("git init -qb main; git add .; git -c user.name=a -c user.email=a "
                          "commit -qm first; git clone -q --bare . ../thing.git", shell=True,
                          cwd=root / "first")


def free_port():
    with world_socket(socket.SOCK_STREAM) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((world.SERVER, port)) == 0


class Origin:
    """OPEN wants no credentials. CLOSED wants VALUE, as a bearer token or as user's password."""

    def __init__(self, root):
        self.root, self.port, self.processes = root, free_port(), []
        git = subprocess.check_output(["git", "--exec-path"], text=True).strip()
        write(root / "nginx.conf", NGINX.format(
            open=OPEN, closed=CLOSED, value=VALUE, basic=BASIC, root=root,
            address=f"{world.SERVER}:{self.port}", backend=f"{git}/git-http-backend",
            pem=certificate("server.pem"), key=certificate("server.key")))
        self.start("sbin/fcgiwrap", "-s", f"unix:{root}/cgi.sock")
        self.start("sbin/nginx", "-e", "stderr", "-p", root, "-c", "nginx.conf")
        wait_for(lambda: is_listening(self.port))

    def start(self, program, *arguments):
        libraries = ":".join(map(str, SERVERS.glob("usr/lib/*")))
        self.processes.append(subprocess.Popen(
            ["nsenter", "--net=/run/netns/world", SERVERS / "usr" / program, *arguments],
            env={"PATH": os.environ["PATH"], "LD_LIBRARY_PATH": libraries}))

    def publish(self):
        for host in OPEN, CLOSED:
            root, name = self.root / host, host.split(".")[0]
            for publish in publish_for_apt, publish_for_pip, publish_for_git:
                publish(root, name)
            publish_for_npm(root, name, f"https://{host}:{self.port}")

    def start_proxy(self):
        """Returns its URL."""
        port = free_port()
        self.start("bin/tinyproxy", "-d", "-c", write(
            self.root / "proxy.conf", f'Port {port}\nListen {world.SERVER}\nBasicAuth user word\n'
                                      f'LogFile "{self.root}/proxy.log"\nLogLevel Connect\n'))
        wait_for(lambda: is_listening(port))
        return f"http://user:word@{world.SERVER}:{port}"

    def access(self):
        """The options for a sandbox that may reach both, and has $TOKEN for CLOSED."""
        return ["--allow", f"*.world.test:{self.port}", "--secret", f"TOKEN@{CLOSED}:{self.port}",
                "--upstream-ca", certificate("ca.pem")]

    def seen(self):
        return (self.root / "access.log").read_text().splitlines()

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
