variable "host" { type = string }
variable "port" { type = number }
variable "password" { type = string }
variable "database" { type = string }
variable "commit" { type = string }

job "migrate" {
  type = "batch"

  group "migrate" {
    task "migrate" {
      driver = "raw_exec"

      env {
        PGHOST     = var.host
        PGPORT     = var.port
        PGUSER     = "postgres"
        PGPASSWORD = var.password
        PGDATABASE = var.database
      }

      template {
        destination = "local/migrate.sql"
        data        = file("migrate.sql")
      }

      config {
        command = "psql"
        args    = ["-X", "-d", "postgres", "-v", "commit=${var.commit}", "-f", "local/migrate.sql"]
      }

      resources {
        cpu    = 100
        memory = 64
      }
    }
  }
}
