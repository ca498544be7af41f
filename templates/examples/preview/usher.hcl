# A preview of each pull request. From CI, this creates it or updates it:
#
#   usher submit preview --name pr-42 -i commit=$SHA -i from_fork=true

template "preview" {
  description = "A database, a migration and a web app for one commit, after approval if it is from a fork"
  import      = ["guestbook"]
}

input "commit" {
  type    = string
  pattern = "^[0-9a-f]{7,40}$"
}

input "from_fork" {
  type    = bool
  default = false
}

# It depends on nothing, so it is asked for while the request holds no room.
# Its title names the commit, so each new one is approved afresh.
stage "approval" "review" {
  when    = input.from_fork
  groups  = ["maintainers"]
  title   = "Run commit ${input.commit}, which is from a fork"
  timeout = "72h"
}

stage "job" "redis" {
  after = [stage.review]
}

# A batch stage runs once, and again only when its own values change.
stage "job" "migrate" {
  file = "migrate.nomad.hcl"
  vars = {
    host   = stage.redis.services.redis.host
    port   = stage.redis.services.redis.port
    commit = input.commit
  }
}

stage "job" "web" {
  after = [stage.migrate]
  vars  = { title = "${input.title} at ${input.commit}" }
}

lease {
  max = "168h"
}
