"""Hosts and images that keep their certificate authorities elsewhere than Debian does."""
from support.images import directory, file, shell, tar_of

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
