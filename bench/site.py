"""An HTTPS server in the world, for the benchmarks of inspection."""
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import world
from prepare_secrets import SERVERS

NAME, PORT, EVENTS_PORT = "inspected.world.test", 8443, 8444


@contextmanager
def serve_nginx(site: Path, name: str, servers: str, *place: str) -> Iterator[int]:
    """Gives its process ID."""
    (site / f"{name}.conf").write_text(f"""
        daemon off; master_process off; user root root; pid {name}.pid; error_log stderr;
        events {{}}
        http {{
            access_log off; client_max_body_size 0; root .;
            client_body_temp_path tmp; fastcgi_temp_path tmp; proxy_temp_path tmp;
            scgi_temp_path tmp; uwsgi_temp_path tmp;
            ssl_protocols TLSv1.3; ssl_certificate site.pem; ssl_certificate_key site.key;
            {servers}
        }}""")
    with subprocess.Popen([*place, SERVERS / "usr/sbin/nginx", "-e", "stderr", "-p", site,
                           "-c", f"{name}.conf"]) as server:
        try:
            while server.poll() is None and not (site / f"{name}.pid").exists():
                time.sleep(0.01)
            yield server.pid
        finally:
            server.kill()


@contextmanager
def serve_site() -> Iterator[Path]:
    """Gives the directory that it serves and takes uploads into. It has the certificate too."""
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run("""openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
            -keyout site.key -out site.pem -subj /CN=site -addext 'subjectAltName=DNS:*.world.test'
            mkdir workspace; cp site.pem workspace""", shell=True, cwd=directory, check=True,
                       capture_output=True)
        with serve_nginx(Path(directory), "site",
                         f"""server {{ listen {world.SERVER}:{PORT} ssl http2; dav_methods PUT;
                             http2_body_preread_size 1m; client_body_buffer_size 1m; }}""",
                         "nsenter", "--net=/run/netns/world"):
            yield Path(directory)
