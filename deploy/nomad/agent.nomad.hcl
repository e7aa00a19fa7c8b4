# Runs on every node: audits it, turns the verdict into node metadata, and carries out
# `bulkhead fleet isolate` and `restore`. With ACLs it needs agent-policy.hcl.

variable "bulkhead" {
  description = "The program's path on the nodes"
  default     = "/usr/bin/bulkhead"
}

variable "home" {
  description = "BULKHEAD_HOME on the nodes; the same as for the sandbox job"
  default     = "/var/lib/bulkhead"
}

variable "user" {
  description = "Who owns that directory"
  default     = "bulkhead"
}

variable "every" {
  description = "The time between two audits"
  default     = "1h"
}

variable "audit_options" {
  description = "For `bulkhead audit`, such as [\"--inventory\", \"/etc/bulkhead/hosts.csv\"]"
  type        = list(string)
  default     = []
}

job "bulkhead-agent" {
  type      = "system"
  node_pool = "all"
  priority  = 90

  # `bulkhead fleet` knows the agent by this group's name.
  group "bulkhead-agent" {
    restart {
      mode     = "delay"
      delay    = "5s"
      interval = "1m"
      attempts = 5
    }

    task "agent" {
      driver = "raw_exec"
      user   = var.user

      config {
        command = var.bulkhead
        args = concat(["fleet", "agent", "--every", var.every, "--directory",
        "${NOMAD_ALLOC_DIR}/data", "--", "--host", "${node.unique.name}"], var.audit_options)
      }

      env {
        BULKHEAD_HOME = var.home
        NOMAD_ADDR    = "unix://secrets/api.sock"
      }

      identity {
        env = true
      }

      resources {
        cpu    = 50
        memory = 256
      }
    }
  }
}
