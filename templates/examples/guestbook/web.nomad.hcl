variable "redis_addr" {
  type = string
}

variable "title" {
  type = string
}

job "web" {
  group "web" {
    network {
      port "http" {}
    }

    service {
      name = "guestbook-web"
      port = "http"

      check {
        name     = "http"
        type     = "http"
        path     = "/health"
        interval = "1s"
        timeout  = "3s"
      }
    }

    task "web" {
      driver = "raw_exec"

      # The web app is part of the usher binary.
      config {
        command = "usher"
        args    = ["guestbook"]
      }

      env {
        USHER_LISTEN = "${NOMAD_ADDR_http}"
        USHER_REDIS  = "redis://${var.redis_addr}"
        USHER_TITLE  = var.title
      }

      resources {
        cpu    = 50
        memory = 64
      }
    }
  }
}
