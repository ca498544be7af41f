variable "release" {
  type = string
}

# Stands in for a core: one plain TCP service and one HTTP service.
job "core" {
  group "core" {
    network {
      port "tcp" {}
      port "broker" {}
    }

    # This passes only once both tasks answer.
    service {
      name = "manticore-core"
      port = "broker"

      check {
        name     = "http"
        type     = "http"
        path     = "/health"
        interval = "1s"
        timeout  = "3s"
      }
    }

    task "core" {
      driver = "raw_exec"

      config {
        command = "redis-server"
        args    = ["--bind", "${NOMAD_IP_tcp}", "--port", "${NOMAD_PORT_tcp}", "--save", ""]
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }

    task "broker" {
      driver = "raw_exec"

      config {
        command = "usher"
        args    = ["guestbook"]
      }

      env {
        USHER_LISTEN = "${NOMAD_ADDR_broker}"
        USHER_REDIS  = "redis://${NOMAD_ADDR_tcp}"
        USHER_TITLE  = "Core ${var.release}"
      }

      resources {
        cpu    = 50
        memory = 64
      }
    }
  }
}
