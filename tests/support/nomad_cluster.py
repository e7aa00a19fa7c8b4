"""A real Nomad with ACLs and mutual TLS, inside the test's network, which has no route out."""
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import prepare
from support import hosts
from support.product import ACCEL, PLAIN, children, wait_for

NOMAD = prepare.BUILD / "nomad/bin/nomad"
DEPLOY = Path(__file__).resolve().parents[2] / "deploy/nomad"
FIXED, AFFECTED = "6.1.190-1", "6.1.187-1"
JOBS_PER_NODE = 2
# As a user who is not root, Nomad leaves this machine's cgroups alone. Its tasks end with it.
CONTAINED = ["unshare", "--map-user=1000", "--map-group=1000", "--pid", "--fork", "--kill-child",
             "--mount-proc", "sh", "-c", '"$@" & wait', "sh"]


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


class Cluster:
    def __init__(self, directory):
        self.directory, self.agents = directory, {}
        self.env = {"PATH": os.environ["PATH"], "HOME": str(directory)}

    def nomad(self, *arguments, check=True):
        result = subprocess.run([NOMAD, *map(str, arguments)], env=self.env, cwd=self.directory,
                                capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert result.returncode == 0 or not check, result.stdout + result.stderr
        return result.stdout if result.returncode == 0 else None

    def get(self, path):
        return json.loads(self.nomad("operator", "api", path))

    def start_agent(self, name, role, settings):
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
        with open(self.directory / f"{name}.log", "w") as log:
            self.agents[name] = subprocess.Popen(
                [*CONTAINED, NOMAD, "agent", "-config", f"{name}.json"], cwd=self.directory,
                env={"PATH": os.environ["PATH"]}, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        return http, rpc

    def start_server(self):
        self.nomad("tls", "ca", "create")
        for role in "server", "client", "cli":
            self.nomad("tls", "cert", "create", f"-{role}")
        # So long that Nomad itself never gives up on a node that hangs.
        http, self.rpc = self.start_agent("server", "server", {
            "server": {"enabled": True, "bootstrap_expect": 1, "heartbeat_grace": "1h"}})
        self.access = {"NOMAD_ADDR": f"https://127.0.0.1:{http}",
                       "NOMAD_TLS_SERVER_NAME": "server.global.nomad",
                       "NOMAD_CACERT": f"{self.directory}/nomad-agent-ca.pem",
                       "NOMAD_CLIENT_CERT": f"{self.directory}/global-cli-nomad.pem",
                       "NOMAD_CLIENT_KEY": f"{self.directory}/global-cli-nomad-key.pem"}
        self.env.update(self.access)
        root = wait_for(lambda: self.nomad("acl", "bootstrap", "-json", check=False), 60)
        self.env["NOMAD_TOKEN"] = json.loads(root)["SecretID"]

    def home(self, name):
        return self.directory / f"{name}-home"

    def set_kernel(self, name, version):
        hosts.write(self.directory / f"{name}-root", hosts.debian(version))

    def start_client(self, name, kernel):
        (self.home(name) / "state").mkdir(parents=True)
        (self.home(name) / "cache").symlink_to(prepare.HOME / "cache")
        self.set_kernel(name, kernel)
        self.start_agent(name, "client", {
            "plugin": [{"raw_exec": {"config": {"enabled": True}}}],
            "client": {
                "enabled": True, "servers": [f"127.0.0.1:{self.rpc}"], "no_host_uuid": True,
                "network_interface": "lo", "cpu_total_compute": JOBS_PER_NODE * 1000 + 100,
                "gc_disk_usage_threshold": 100, "gc_inode_usage_threshold": 100,
                "options": {"driver.allowlist": "raw_exec", "fingerprint.denylist":
                            "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"}}})

    def token(self, role):
        """The variables of someone who has one of the shipped policies."""
        self.nomad("acl", "policy", "apply", role, DEPLOY / f"{role}-policy.hcl")
        made = self.nomad("acl", "token", "create", "-policy", role, "-json")
        return {**self.access, "NOMAD_TOKEN": json.loads(made)["SecretID"]}

    def deploy(self):
        place = f"{self.directory}/${{node.unique.name}}"
        common = ["job", "run", "-detach", f"-var=bulkhead={PLAIN}/bulkhead", "-var=user=",
                  f"-var=home={place}-home"]
        self.nomad("acl", "policy", "apply", "-namespace", "default", "-job", "bulkhead-agent",
                   "bulkhead-agent", DEPLOY / "agent-policy.hcl")
        # A list is read as HCL, where $$ leaves the name for the node to fill in.
        audit = json.dumps(["--root", f"{place}-root", "--cve", hosts.FLAW]).replace("$", "$$")
        self.nomad(*common, "-var=every=2s", f"-var=audit_options={audit}",
                   DEPLOY / "agent.nomad.hcl")
        self.nomad(*common, "-var=memory=256",
                   f'-var=run_options=["--accel", "{ACCEL}", "-q"]',
                   DEPLOY / "sandbox.nomad.hcl")

    def signal(self, name, number):
        shell = children(self.agents[name].pid)["sh"]
        os.kill(children(shell)["nomad"], number)

    def close(self):
        for agent in self.agents.values():
            # The first process of a PID namespace takes the others with it.
            for shell in children(agent.pid).values():
                os.kill(shell, signal.SIGKILL)
            agent.wait()
