variable "db_host" {
  type = string
}

variable "db_port" {
  type = number
}

variable "db_password" {
  type = string
}

variable "title" {
  type = string
}

job "web" {
  group "web" {
    network {
      port "http" {
        to = 8080
      }
    }

    service {
      name     = "visits-web"
      provider = "nomad"
      port     = "http"

      check {
        type     = "http"
        path     = "/health"
        interval = "2s"
        timeout  = "2s"
      }
    }

    task "web" {
      driver = "docker"

      # BusyBox's web server and the script below stand in for an image of your own.
      config {
        image = "busybox:1"
        ports = ["http"]
        init  = true
        args  = ["httpd", "-f", "-v", "-p", "8080", "-h", "/local"]
      }

      env {
        DB_HOST     = var.db_host
        DB_PORT     = var.db_port
        DB_PASSWORD = var.db_password
        TITLE       = var.title
      }

      template {
        destination = "local/health"
        data        = "ok"
      }

      template {
        destination = "local/cgi-bin/index.cgi"
        perms       = "755"
        data        = <<-EOT
          #!/bin/sh
          visits=$(printf 'AUTH %s\r\nINCR visits\r\nQUIT\r\n' "$DB_PASSWORD" | nc "$DB_HOST" "$DB_PORT" | tr -d '\r' | sed -n 's/^://p')
          if [ -z "$visits" ]; then
            printf 'Status: 503 Service Unavailable\r\nContent-Type: text/plain\r\n\r\nRedis does not answer\n'
            exit
          fi
          printf 'Content-Type: text/plain; charset=utf-8\r\n\r\n%s: %s\n' "$TITLE" "$visits"
        EOT
      }

      resources {
        cpu    = 100
        memory = 32
      }
    }
  }
}
