# The one server that all previews share. docs/guides/previews.md is the guide.

template "postgres" {
  description = "PostgreSQL on a volume"
}

stage "volume" "data" {
  keep = "7d" # after a failure, for usher retry
}

stage "secret" "password" {}

stage "job" "server" {
  file = "server.nomad.hcl"
  vars = {
    volume   = stage.data.name
    folder   = stage.data.path
    password = stage.password.current
  }
}

output "host" { value = stage.server.services.sql.host }
output "port" { value = stage.server.services.sql.port }

output "password" {
  value     = stage.password.current
  sensitive = true
}

# It is not idle while a preview is awake.
lease {
  idle      = "10m"
  on_idle   = "sleep"
  max_sleep = "365d"
}
