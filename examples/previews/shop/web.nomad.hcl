variable "host" { type = string }
variable "port" { type = number }
variable "password" { type = string }
variable "database" { type = string }
variable "commit" { type = string }

job "web" {
  group "web" {
    network {
      port "http" {}
    }

    service {
      name     = "shop"
      port     = "http"
      provider = "nomad"

      check {
        type     = "http"
        path     = "/health"
        interval = "1s"
        timeout  = "5s"
      }
    }

    task "web" {
      driver = "raw_exec"

      env {
        PGHOST     = var.host
        PGPORT     = var.port
        PGUSER     = "postgres"
        PGPASSWORD = var.password
        PGDATABASE = var.database
        COMMIT     = var.commit
      }

      template {
        destination = "local/shop.py"
        data        = file("shop.py")
      }

      config {
        command = "python3"
        args    = ["local/shop.py"]
      }

      resources {
        cpu    = 100
        memory = 128
      }
    }
  }
}
