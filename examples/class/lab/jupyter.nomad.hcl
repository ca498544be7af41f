variable "volume" { type = string }
variable "folder" { type = string }
variable "token" { type = string }

job "jupyter" {
  group "jupyter" {
    volume "home" {
      type   = "host"
      source = var.volume
    }

    network {
      port "http" {}
    }

    service {
      name     = "lab"
      port     = "http"
      provider = "nomad"

      check {
        type     = "http"
        path     = "/api" # needs no token, and does not count as use
        interval = "1s"
        timeout  = "5s"
      }
    }

    task "jupyter" {
      driver = "raw_exec"

      env {
        HOME          = var.folder
        JUPYTER_TOKEN = var.token
      }

      config {
        command = "jupyter-lab"
        args = [
          "--ip=${NOMAD_IP_http}",
          "--port=${NOMAD_PORT_http}",
          "--port-retries=0",
          "--no-browser",
          "--allow-root",
          "--ServerApp.root_dir=${var.folder}",

          # Calls come through the gateway, under the route's name.
          "--ServerApp.allow_remote_access=True",
          "--ServerApp.trust_xheaders=True",

          # No news, update checks or list of extensions from the internet.
          "--LabApp.news_url=None",
          "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
          "--LabApp.extension_manager=readonly",
        ]
      }

      resources {
        cpu    = 500
        memory = 1024
      }
    }
  }
}
