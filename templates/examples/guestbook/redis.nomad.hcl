job "redis" {
  group "redis" {
    network {
      port "redis" {}
    }

    service {
      name = "guestbook-redis"
      port = "redis"

      check {
        name     = "tcp"
        type     = "tcp"
        interval = "1s"
        timeout  = "2s"
      }
    }

    task "redis" {
      driver = "raw_exec"

      # The command must be on the Nomad client's PATH; `usher dev` sees to that.
      config {
        command = "redis-server"
        args    = ["--bind", "${NOMAD_IP_redis}", "--port", "${NOMAD_PORT_redis}", "--save", ""]
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
