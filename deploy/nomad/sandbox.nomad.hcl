# Runs one sandbox for each dispatch, for `bulkhead fleet run` and `bulkhead serve --fleet`.
# For sandboxes of another size, register it again under another name.

variable "name" {
  description = "What `bulkhead fleet run --job` calls it"
  default     = "bulkhead-sandbox"
}

variable "bulkhead" {
  description = "The program's path on the nodes"
  default     = "/usr/bin/bulkhead"
}

variable "home" {
  description = "BULKHEAD_HOME on the nodes; the same as for the agent"
  default     = "/var/lib/bulkhead"
}

variable "user" {
  description = "Who owns that directory, and may use /dev/kvm"
  default     = "bulkhead"
}

variable "cpus" {
  description = "The guest's processors"
  default     = 1
}

variable "memory" {
  description = "The guest's memory, in MiB"
  default     = 1024
}

variable "memory_for_clones" {
  description = "More for each task, in MiB: the API's forks and snapshots' clones run in their source's"
  default     = 0
}

variable "disk" {
  description = "The guest's disk, in MiB"
  default     = 8192
}

variable "run_options" {
  description = "For `bulkhead run`. They win over a request's, as every --deny does"
  type        = list(string)
  default = ["--accel", "kvm", "--quarantine-on-fault", "--deny", "127.0.0.0/8", "--deny", "[::1]",
  "--deny", "169.254.0.0/16"]
}

variable "identity_audiences" {
  description = "If any, each task gets an identity for them, which a --secret-command can exchange"
  type        = list(string)
  default     = []
}

job "bulkhead-sandbox" {
  id   = var.name
  name = var.name
  type = "batch"

  parameterized {
    payload = "required"
  }

  # The agent sets these. A node without one has none of them, and gets no job.
  constraint {
    attribute = "${meta.bulkhead.audit}"
    value     = "fixed"
  }

  constraint {
    attribute = "${meta.bulkhead.quarantined}"
    value     = "false"
  }

  # Metadata outlasts a reboot, and a verdict holds only for the kernel that was judged.
  constraint {
    attribute = "${meta.bulkhead.kernel}"
    value     = "${attr.kernel.version}"
  }

  # `bulkhead fleet` knows sandboxes by this group's name.
  group "bulkhead-sandbox" {
    # The task succeeds whatever the command's status. If it fails, its node is to blame.
    restart {
      attempts = 0
      mode     = "fail"
    }

    reschedule {
      attempts       = 4
      interval       = "24h"
      delay          = "5s"
      delay_function = "constant"
      unlimited      = false
    }

    # Only the key that came with the dispatch can connect here.
    network {
      port "listener" {}
    }

    task "run" {
      driver       = "raw_exec"
      user         = var.user
      kill_timeout = "10s"

      dispatch_payload {
        file = "request.json"
      }

      config {
        command = var.bulkhead
        args = concat(["fleet", "task", "--directory", "${NOMAD_ALLOC_DIR}/data",
          "${NOMAD_TASK_DIR}/request.json", "--", "--cpus", "${var.cpus}", "--memory",
        "${var.memory}M", "--disk", "${var.disk}M"], var.run_options)
      }

      env {
        BULKHEAD_HOME = var.home
      }

      # In secrets/nomad_bulkhead.jwt, which Nomad renews and serves to nobody.
      dynamic "identity" {
        for_each = length(var.identity_audiences) > 0 ? [1] : []
        content {
          name = "bulkhead"
          aud  = var.identity_audiences
          file = true
          ttl  = "10m"
        }
      }

      resources {
        cpu = var.cpus * 1000
        # QEMU, the gate and the supervisor need some of their own.
        memory = var.memory + 256 + var.memory_for_clones
      }
    }
  }
}
