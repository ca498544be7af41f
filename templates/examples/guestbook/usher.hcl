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

output "url" {
  value = "http://${stage.web.services.http.address}"
}
