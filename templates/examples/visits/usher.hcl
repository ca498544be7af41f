# An ordinary Docker job with a database.
#
#   usher dev --docker
#   usher submit visits

template "visits" {
  description = "A Redis container, and a web container that counts its visits there"
}

input "title" {
  type    = string
  default = "Visits"
}

# The node of `usher dev` has only the address 127.0.0.1, which inside a container
# means that container. So by default the web app calls Redis's container directly,
# which works only while both are on one node.
input "one_node" {
  type        = bool
  description = "Set this to false on a cluster of several nodes"
  default     = true
}

stage "secret" "password" {}

stage "job" "db" {
  file = "db.nomad.hcl"
  vars = {
    password     = stage.password.current
    address_mode = input.one_node ? "driver" : "host"
  }
}

stage "job" "web" {
  file = "web.nomad.hcl"
  vars = {
    db_host     = stage.db.services.redis.host
    db_port     = stage.db.services.redis.port
    db_password = stage.password.current
    title       = input.title
  }
}

stage "route" "door" {
  to = stage.web.services.http
}

output "url" {
  value = stage.door.url
}
