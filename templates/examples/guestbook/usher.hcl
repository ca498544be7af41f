template "guestbook" {
  description = "A private Redis, and a web app that is told where it is"
}

input "title" {
  type    = string
  default = "Guestbook"
}

stage "job" "redis" {
  file = "redis.nomad.hcl"
}

# The reference to stage.redis makes this stage wait until Redis is healthy.
stage "job" "web" {
  file = "web.nomad.hcl"
  vars = {
    redis_addr = stage.redis.services.redis.address
    title      = input.title
  }
}

# The web app gets a new port whenever it is replaced. The route's address stays the same.
# A route needs the gateway, which `usher dev` turns on.
stage "route" "door" {
  to = stage.web.services.http
}

output "url" {
  value = stage.door.url
}
