variable "host" { type = string }
variable "port" { type = number }
variable "password" { type = string }
variable "database" { type = string }

job "drop" {
  type = "batch"

  group "drop" {
    task "drop" {
      driver = "raw_exec"

      env {
        PGHOST     = var.host
        PGPORT     = var.port
        PGUSER     = "postgres"
        PGPASSWORD = var.password
      }

      config {
        command = "dropdb"
        args    = ["--if-exists", "--force", var.database]
      }

      resources {
        cpu    = 100
        memory = 64
      }
    }
  }
}
