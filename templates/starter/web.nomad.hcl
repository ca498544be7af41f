variable "greeting" {
  type = string
}

variable "memory" {
  type    = number
  default = 64
}

job "web" {
  group "web" {
    # Nomad chooses the port, so that many copies fit on a node.
    network {
      port "http" {}
    }

    service {
      name     = "web"
      port     = "http"
      provider = "nomad"

      check {
        type     = "http"
        path     = "/"
        interval = "1s"
        timeout  = "2s"
      }
    }

    # This runs under "usher dev" wherever there is python3. On a real cluster,
    # you will more likely want the docker driver and an image of your own.
    task "web" {
      driver = "raw_exec"

      config {
        command = "python3"
        args    = ["-m", "http.server", "--bind", "${NOMAD_IP_http}", "--directory", "local/site", "${NOMAD_PORT_http}"]
      }

      template {
        destination = "local/site/index.html"
        data        = "<!doctype html><meta charset=utf-8><h1>{{ env \"GREETING\" | html }}</h1>"
      }

      env {
        GREETING = var.greeting
      }

      resources {
        cpu    = 50
        memory = var.memory
      }
    }
  }
}
