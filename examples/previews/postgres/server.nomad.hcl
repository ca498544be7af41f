variable "volume" { type = string }
variable "folder" { type = string }
variable "password" { type = string }

job "server" {
  group "server" {
    volume "data" {
      type   = "host"
      source = var.volume
    }

    network {
      port "sql" {}
    }

    service {
      name     = "postgres"
      port     = "sql"
      provider = "nomad"

      check {
        type     = "tcp"
        interval = "1s"
        timeout  = "5s"
      }
    }

    task "server" {
      driver       = "raw_exec"
      kill_signal  = "SIGINT" # on SIGTERM, PostgreSQL waits for its clients to leave
      kill_timeout = "30s"

      env {
        FOLDER   = var.folder
        PASSWORD = var.password
      }

      template {
        destination = "local/server.sh"
        data        = file("server.sh")
      }

      config {
        command = "/bin/sh"
        args    = ["local/server.sh"]
      }

      resources {
        cpu    = 500
        memory = 512
      }
    }
  }
}
