variable "password" {
  type = string
}

variable "address_mode" {
  type = string
}

job "db" {
  group "db" {
    network {
      port "redis" {
        to = 6379
      }
    }

    task "redis" {
      driver = "docker"

      config {
        image = "redis:7"
        ports = ["redis"]
        args  = ["redis-server", "/secrets/redis.conf"]
      }

      template {
        destination = "secrets/redis.conf"
        data        = "requirepass ${var.password}"
      }

      service {
        name         = "visits-db"
        provider     = "nomad"
        port         = "redis"
        address_mode = var.address_mode

        check {
          type     = "tcp"
          interval = "2s"
          timeout  = "2s"
        }
      }

      resources {
        cpu    = 100
        memory = 64
      }
    }
  }
}
