template "NAME" {
  description = "A web page with a greeting"
}

# A client sets inputs with: usher submit NAME -i greeting=Hi
input "greeting" {
  type        = string
  default     = "Hello"
  description = "What the page says"
}

input "size" {
  type    = string
  default = "small"
  options = ["small", "large"]
}

# A stage passes values to the variables of an ordinary Nomad job file. A further
# stage that refers to stage.web.services.http.address starts once this is healthy.
stage "job" "web" {
  file = "web.nomad.hcl"
  vars = {
    greeting = "${input.greeting}, ${request.owner}"
    memory   = input.size == "large" ? 256 : 64
  }
}

output "url" {
  value = "http://${stage.web.services.http.address}"
}

lease {
  max = "8h"
}
