variable "text" {
  type    = string
  default = "Hello"
}

job "NAME" {
  group "NAME" {
    network {
      port "http" {}
    }

    service {
      name     = "NAME"
      port     = "http"
      provider = "nomad"

      check {
        type     = "tcp"
        interval = "1s"
        timeout  = "2s"
      }
    }

    # A page that shows the text. Put your own task here.
    task "NAME" {
      driver = "raw_exec"

      config {
        command = "python3"
        args    = ["-m", "http.server", "--bind", "${NOMAD_IP_http}", "--directory", "local/site", "${NOMAD_PORT_http}"]
      }

      env {
        TEXT = var.text
      }

      template {
        destination = "local/site/index.html"
        data        = "{{ env \"TEXT\" | html }}"
      }

      resources {
        cpu    = 50
        memory = 64
      }
    }
  }
}
