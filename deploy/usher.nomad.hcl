# Two replicas of Usher, updated one at a time.
#
# Its settings and secrets come from a Nomad variable, each item of which becomes
# an environment variable. See docs/reference/operations.md.

variable "advertise" {
  description = "The URL of the load balancer in front of the replicas"
  type        = string
}

variable "archive" {
  description = "The URL of a release archive. Without one, the command must be on the clients"
  type        = string
  default     = ""
}

variable "checksum" {
  description = "The archive's line in SHA256SUMS, as sha256:HEX"
  type        = string
  default     = ""
}

variable "command" {
  description = "The program; in an archive, local/usher_VERSION_linux_amd64/usher"
  type        = string
  default     = "/usr/local/bin/usher"
}

variable "driver" {
  description = "exec, or raw_exec"
  type        = string
  default     = "exec"
}

job "usher" {
  # Usher's token does not cover this namespace, so no template can touch Usher itself.
  namespace = "usher"

  # Above every job that Usher starts, so that none of them preempts it.
  priority = 90

  update {
    max_parallel     = 1
    min_healthy_time = "3s"
    healthy_deadline = "2m"
    auto_revert      = true
  }

  group "usher" {
    count = 2

    spread {
      attribute = "${node.unique.id}"
    }

    network {
      port "http" {}
    }

    service {
      name = "usher"
      port = "http"

      # It fails only while Redis is away. A restart would not help, so there is no check_restart.
      check {
        name     = "ready"
        type     = "http"
        path     = "/readyz"
        interval = "2s"
        timeout  = "5s"
      }
    }

    # Time for load balancers to hear that a replica is going, before it goes.
    shutdown_delay = "3s"

    task "usher" {
      driver       = var.driver
      kill_signal  = "SIGTERM"
      kill_timeout = "15s"

      config {
        command = var.command
        args    = ["serve", "--json", "--listen", "${NOMAD_ADDR_http}", "--advertise", var.advertise]
      }

      dynamic "artifact" {
        for_each = var.archive == "" ? [] : [var.archive]
        content {
          source  = artifact.value
          options = { checksum = var.checksum }
        }
      }

      # Where Usher runs jobs, unless the variable says otherwise. Nomad would set its own.
      env {
        NOMAD_NAMESPACE = "default"

        # Each replica's own, and lost with it. Name a store that they share in the variable.
        USHER_STORE = "${NOMAD_ALLOC_DIR}/data"
      }

      # A change restarts nothing: both replicas would go at once.
      template {
        destination = "secrets/usher.env"
        env         = true
        change_mode = "noop"
        data        = <<-EOT
          {{ with nomadVar "nomad/jobs/usher" }}{{ range .Tuples }}
          {{ .K }}={{ .V | toJSON }}
          {{ end }}{{ end }}
        EOT
      }

      resources {
        cpu    = 500
        memory = 512
      }
    }
  }
}
