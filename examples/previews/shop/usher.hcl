# A preview of one pull request. docs/guides/previews.md is the guide.

template "shop" {
  description = "The shop at one commit, with a database of its own on the shared server"
}

input "commit" {
  type    = string
  pattern = "[0-9a-f]{7,64}"
}

stage "shared" "db" {
  request = "db"
}

stage "job" "migrate" {
  file    = "migrate.nomad.hcl"
  retries = 2 # the server listens a moment before it takes connections
  vars = {
    host     = stage.db.outputs.host
    port     = stage.db.outputs.port
    password = stage.db.secrets.password
    database = "shop_${request.id}"
    commit   = input.commit
  }
}

stage "job" "web" {
  file  = "web.nomad.hcl"
  after = [stage.migrate]
  vars = {
    host     = stage.db.outputs.host
    port     = stage.db.outputs.port
    password = stage.db.secrets.password
    database = "shop_${request.id}"
    commit   = input.commit
  }
}

stage "route" "shop" {
  to = stage.web.services.http

  activity {
    count = "calls"
  }
}

# It depends on the server and not on migrate, so it also clears up after a migration that failed.
stage "job" "drop" {
  file    = "drop.nomad.hcl"
  on      = "release"
  retries = 2
  vars = {
    host     = stage.db.outputs.host
    port     = stage.db.outputs.port
    password = stage.db.secrets.password
    database = "shop_${request.id}"
  }
}

output "url" { value = stage.shop.url }

lease {
  idle    = "15m"
  on_idle = "sleep"
  max     = "14d"
  renew   = true
}
