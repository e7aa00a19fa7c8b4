"""Hosts and images that keep their certificate authorities elsewhere than Debian does."""
import pytest

import world
from support.images import directory, file, shell, tar_of
from support.inspected import API, VALUE, certificate

FEDORA = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"


def test_an_image_like_fedora_44_keeps_its_authorities_and_gains_the_sandboxs(bulkhead, scratch):
    (scratch / "root.tar").write_bytes(tar_of(
        *shell(), file(FEDORA[1:], b"public\n", mode=0o444), directory("etc/pki/tls/certs")))
    assert bulkhead("image", "import", scratch / "root.tar", "fedora").returncode == 0
    bulkhead.env["TOKEN"] = "made-up-value"
    result = bulkhead.shell(
        "echo $SSL_CERT_FILE; busybox head -qn 2 $CURL_CA_BUNDLE /etc/pki/tls/cert.pem",
        "--image", "fedora", "--no-workspace", "--cold", "--secret", "TOKEN@api.world.test",
        "--allow", "api.world.test")
    assert result.stdout.decode().splitlines() == \
        [FEDORA, *["public", "-----BEGIN CERTIFICATE-----"] * 2], result.stderr


def only_bundle(path):
    return f"""mount -t tmpfs etc /etc; echo {world.SERVER} {API} > /etc/hosts
        echo hosts: files > /etc/nsswitch.conf; install -D {certificate("ca.pem")} {path}"""


@pytest.mark.parametrize("path", [FEDORA, "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"])
def test_the_hosts_authorities_are_found(stage, path):
    stage.bulkhead.env["SSL_CERT_FILE"] = ""
    guest, server = stage.start(mounts=only_bundle(path)).connect()
    guest.request("/", stage.bearer)
    assert server.head()[1]["authorization"] == f"Bearer {VALUE}"
    server.answer()
    assert guest.reply()[0] == 200


@pytest.mark.parametrize("path, named, words", [
    ("/etc/elsewhere.pem", "", "no bundle of certificate authorities; install one"),
    (FEDORA, "/mistyped.pem", "SSL_CERT_FILE names /mistyped.pem, which does not exist")])
def test_a_host_without_authorities_says_so(stage, path, named, words):
    stage.bulkhead.env["SSL_CERT_FILE"] = named
    assert words in stage.start(mounts=only_bundle(path)).rig.stop()
