variable "host" {
  type = string
}

variable "port" {
  type = number
}

variable "commit" {
  type = string
}

job "migrate" {
  type = "batch"

  group "migrate" {
    task "migrate" {
      driver = "raw_exec"

      # Values go in as variables, so that the shell never reads them as code.
      env {
        HOST   = var.host
        PORT   = var.port
        COMMIT = var.commit
      }

      config {
        command = "/bin/bash"
        args = ["-ec", <<-EOT
          exec 3<>"/dev/tcp/$HOST/$PORT"
          printf 'LPUSH entries "Migrated to %s"\r\n' "$COMMIT" >&3
          read -r reply <&3
          echo "Redis answered $reply"
          [[ $reply == :* ]]
        EOT
        ]
      }

      resources {
        cpu    = 50
        memory = 16
      }
    }
  }
}
