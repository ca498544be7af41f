variable "release" {
  type = string
}

variable "core_tcp" {
  type = string
}

variable "core_broker" {
  type = string
}

# Stands in for an HMI: a page that reaches the core by its outside address.
job "hmi" {
  group "hmi" {
    network {
      port "user" {}
    }

    # A check that went through to the core would pass the gateway, and so keep
    # the environment from ever being idle.
    service {
      name = "manticore-hmi"
      port = "user"

      check {
        name     = "tcp"
        type     = "tcp"
        interval = "1s"
        timeout  = "3s"
      }
    }

    task "hmi" {
      driver = "raw_exec"

      config {
        command = "usher"
        args    = ["guestbook"]
      }

      env {
        USHER_LISTEN = "${NOMAD_ADDR_user}"
        USHER_REDIS  = "redis://${var.core_tcp}"
        USHER_TITLE  = "HMI ${var.release} for ${var.core_broker}"
      }

      resources {
        cpu    = 50
        memory = 64
      }
    }
  }
}
