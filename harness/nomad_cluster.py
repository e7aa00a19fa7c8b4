"""A real Nomad with ACLs and mutual TLS, inside the tests' network, which has no route out."""
import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path
from typing import Any

import prepare

NOMAD = prepare.BUILD / "nomad/bin/nomad"
DEPLOY = Path(__file__).resolve().parent.parent / "deploy/nomad"
FLAW, FIXED, AFFECTED = "CVE-2026-99999", "6.1.190-1", "6.1.187-1"
JOBS_PER_NODE = 2
# As a user who is not root, Nomad leaves this machine's cgroups alone. Its tasks end with it.
CONTAINED = ["unshare", "--map-user=1000", "--map-group=1000", "--pid", "--fork", "--kill-child",
             "--mount-proc", "sh", "-c", '"$@" & wait', "sh"]


def free_ports(count: int) -> list[int]:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def children_of(pid: int) -> list[int]:
    return [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class Cluster:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.agents: dict[str, subprocess.Popen[bytes]] = {}
        self.env = {"PATH": os.environ["PATH"], "HOME": str(directory)}

    def attempt(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        return subprocess.run([NOMAD, *map(str, arguments)], env=self.env, cwd=self.directory,
                              capture_output=True, text=True, stdin=subprocess.DEVNULL)

    def nomad(self, *arguments: object) -> str:
        result = self.attempt(*arguments)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def get(self, path: str) -> Any:
        return json.loads(self.nomad("operator", "api", path))

    def launch(self, name: str) -> None:
        with open(self.directory / f"{name}.log", "a") as log:
            self.agents[name] = subprocess.Popen(
                [*CONTAINED, NOMAD, "agent", "-config", f"{name}.json"], cwd=self.directory,
                env={"PATH": os.environ["PATH"]}, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def start_agent(self, name: str, role: str, settings: dict[str, Any]) -> tuple[int, int]:
        http, rpc, serf = free_ports(3)
        local = {"http": "127.0.0.1", "rpc": "127.0.0.1", "serf": "127.0.0.1"}
        (self.directory / f"{name}.json").write_text(json.dumps({
            "name": name, "data_dir": str(self.directory / name), "bind_addr": "127.0.0.1",
            "advertise": local, "ports": {"http": http, "rpc": rpc, "serf": serf},
            "disable_update_check": True, "acl": {"enabled": True},
            "consul": {"auto_advertise": False, "server_auto_join": False,
                       "client_auto_join": False},
            "tls": {"http": True, "rpc": True, "verify_server_hostname": True,
                    "verify_https_client": True, "ca_file": "nomad-agent-ca.pem",
                    "cert_file": f"global-{role}-nomad.pem",
                    "key_file": f"global-{role}-nomad-key.pem"},
            **settings}))
        self.launch(name)
        return http, rpc

    def start_server(self, heartbeat_grace: str = "1h") -> None:
        """By default Nomad itself never gives up on a node that hangs."""
        self.nomad("tls", "ca", "create")
        for role in "server", "client", "cli":
            self.nomad("tls", "cert", "create", f"-{role}")
        http, self.rpc = self.start_agent("server", "server", {
            "server": {"enabled": True, "bootstrap_expect": 1, "heartbeat_grace": heartbeat_grace,
                       "failover_heartbeat_ttl": "20s" if heartbeat_grace != "1h" else "1h"}})
        self.access = {"NOMAD_ADDR": f"https://127.0.0.1:{http}",
                       "NOMAD_TLS_SERVER_NAME": "server.global.nomad",
                       "NOMAD_CACERT": f"{self.directory}/nomad-agent-ca.pem",
                       "NOMAD_CLIENT_CERT": f"{self.directory}/global-cli-nomad.pem",
                       "NOMAD_CLIENT_KEY": f"{self.directory}/global-cli-nomad-key.pem"}
        self.env.update(self.access)
        deadline = time.monotonic() + 60
        while (root := self.attempt("acl", "bootstrap", "-json")).returncode:
            assert time.monotonic() < deadline, root.stderr
            time.sleep(0.1)
        self.env["NOMAD_TOKEN"] = json.loads(root.stdout)["SecretID"]

    def home(self, name: str) -> Path:
        return self.directory / f"{name}-home"

    def set_kernel(self, name: str, version: str) -> None:
        """What the node's audit takes it for."""
        stamp = f"#1 SMP PREEMPT_DYNAMIC Debian {version} (2026-10-20)\n"
        for file, text in (("proc/sys/kernel/osrelease", "6.1.0-50-amd64\n"),
                           ("proc/sys/kernel/version", stamp),
                           ("etc/os-release", 'ID=debian\nVERSION_ID="12"\n')):
            path = self.directory / f"{name}-root" / file
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def start_client(self, name: str, kernel: str) -> None:
        (self.home(name) / "state").mkdir(parents=True)
        (self.home(name) / "cache").symlink_to(prepare.HOME / "cache")
        (prepare.HOME / "state/images").mkdir(parents=True, exist_ok=True)
        (self.home(name) / "state/images").symlink_to(prepare.HOME / "state/images")
        self.set_kernel(name, kernel)
        # They share an address, so each hands out ports of its own.
        first_port = 20000 + 1000 * len(self.agents)
        self.start_agent(name, "client", {
            "plugin": [{"raw_exec": {"config": {"enabled": True}}}],
            "client": {
                "enabled": True, "servers": [f"127.0.0.1:{self.rpc}"], "no_host_uuid": True,
                "network_interface": "lo", "cpu_total_compute": JOBS_PER_NODE * 1000 + 100,
                "min_dynamic_port": first_port, "max_dynamic_port": first_port + 999,
                "gc_disk_usage_threshold": 100, "gc_inode_usage_threshold": 100,
                "options": {"driver.allowlist": "raw_exec", "fingerprint.denylist":
                            "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"}}})

    def token(self, role: str) -> dict[str, str]:
        """The variables of someone who has one of the shipped policies."""
        self.nomad("acl", "policy", "apply", role, DEPLOY / f"{role}-policy.hcl")
        made = self.nomad("acl", "token", "create", "-policy", role, "-json")
        return {**self.access, "NOMAD_TOKEN": json.loads(made)["SecretID"]}

    def register(self, file: Path, **variables: object) -> None:
        """A list is read as HCL, where $$ leaves a name for the node to fill in."""
        variables = {"bulkhead": prepare.BUILD / "plain/bulkhead", "user": "",
                     "home": f"{self.directory}/${{node.unique.name}}-home", **variables}
        self.nomad("job", "run", "-detach", *(
            f"-var={name}={json.dumps(value).replace('${', '$${')}" if isinstance(value, list)
            else f"-var={name}={value}" for name, value in variables.items()), file)

    def register_sandbox(self, *run_options: str, file: Path = DEPLOY / "sandbox.nomad.hcl",
                         **variables: object) -> None:
        self.register(file, memory=256, run_options=["--accel", prepare.ACCEL, *run_options],
                      **variables)

    def deploy(self, every: str = "2s") -> None:
        self.nomad("acl", "policy", "apply", "-namespace", "default", "-job", "bulkhead-agent",
                   "bulkhead-agent", DEPLOY / "agent-policy.hcl")
        self.register(DEPLOY / "agent.nomad.hcl", every=every, audit_options=[
            "--root", f"{self.directory}/${{node.unique.name}}-root", "--cve", FLAW])
        self.register_sandbox()

    def signal(self, name: str, number: int) -> None:
        """To Nomad itself, and not to its tasks."""
        shell, = children_of(self.agents[name].pid)
        os.kill(children_of(shell)[0], number)

    def kill(self, name: str) -> None:
        """The first process of a PID namespace takes the others with it."""
        agent = self.agents.pop(name)
        for shell in children_of(agent.pid):
            os.kill(shell, signal.SIGKILL)
        agent.wait()

    def close(self) -> None:
        for name in list(self.agents):
            self.kill(name)
