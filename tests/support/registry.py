"""Debian's docker-registry in the test's world, with TLS and a password."""
import json
import re
import shutil
import subprocess

import prepare
import world
from support.product import wait_for

NAME = "registry.world.test"
USER, PASSWORD = "tester", "made-up-Zq3vXk81"  # in no layer, where it would be masked
PASSWORD_HASH = "$2b$04$pxNf/ZFVQMuNqKCphLI.XOUylTZ2rDrTfIuxR4sCeZdAlL7ey87.W"  # bcrypt


class Registry:
    def __init__(self, directory):
        self.directory, self.log = directory, directory / "log"
        self.certificate, key = directory / "ca.crt", directory / "key.pem"
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=registry", "-addext",
                        f"subjectAltName=DNS:{NAME}", "-keyout", key, "-out",
                        self.certificate], check=True, capture_output=True)
        (directory / "passwords").write_text(f"{USER}:{PASSWORD_HASH}\n")
        (directory / "config.yml").write_text(json.dumps({
            "version": "0.1", "storage": {"filesystem": {"rootdirectory": f"{directory}/data"}},
            "auth": {"htpasswd": {"realm": "test", "path": f"{directory}/passwords"}},
            "http": {"addr": f"{world.SERVER}:0",
                     "tls": {"certificate": str(self.certificate), "key": str(key)}}}))
        with self.log.open("w") as log:
            self.process = world.outside(lambda: subprocess.Popen(
                [prepare.REGISTRY, "serve", directory / "config.yml"], stdout=log, stderr=log))
        self.host = f"{NAME}:{wait_for(self.port)[0]}"

    def port(self):
        assert self.process.poll() is None, self.log.read_text()
        return re.findall(r"listening on \S+:(\d+), tls", self.log.read_text())

    def push(self, archive, name, *options):
        (self.directory / "pushed.tar").write_bytes(archive)
        subprocess.run(["skopeo", "copy", "-q", f"--dest-creds={USER}:{PASSWORD}", *options,
                        "--dest-tls-verify=false", f"oci-archive:{self.directory}/pushed.tar",
                        f"docker://{self.host}/{name}"], check=True)
        return f"{self.host}/{name}"

    def trust(self, home):
        certificates = home / ".config/containers/certs.d" / self.host
        certificates.mkdir(parents=True)
        shutil.copy(self.certificate, certificates)

    def close(self):
        self.process.kill()
        self.process.wait()
