# The two job files run stand-ins, so that this works under `usher dev`. For a
# real core and HMI, change their tasks and keep the shape.
template "manticore" {
  description = "Manticore's shape: a core, its routes, an HMI that is told them, and the HMI's route"

  # What GET /api/v2/job offers.
  manticore_options = {
    core = { versions = ["8.2.0"], builds = ["default"] }
    hmis = [{ type = "generic", versions = ["0.13.0"] }]
  }
}

input "core" {
  type    = object({ version = string, build = string })
  default = { version = "8.2.0", build = "default" }
  options = [{ version = "8.2.0", build = "default" }]
}

input "hmi" {
  type    = object({ type = string, version = string })
  default = { type = "generic", version = "0.13.0" }
  options = [{ type = "generic", version = "0.13.0" }]
}

# Warn after ten idle minutes, and release a minute later.
lease {
  idle = "11m"
  warn = "1m"
}

stage "job" "core" {
  file = "core.nomad.hcl"
  vars = { release = "${input.core.version} (${input.core.build})" }
}

stage "route" "core_tcp" {
  to       = stage.core.services.tcp
  protocol = "tcp"
}

stage "route" "core_broker" {
  to = stage.core.services.broker
}

# An HMI runs in the user's browser, so it needs the core's outside addresses.
stage "job" "hmi" {
  file = "hmi.nomad.hcl"
  vars = {
    release     = "${input.hmi.type} ${input.hmi.version}"
    core_tcp    = stage.core_tcp.address
    core_broker = stage.core_broker.url
  }
}

stage "route" "hmi_user" {
  to = stage.hmi.services.user
}

# The outputs are the data of the "services" message. As in Manticore, only
# the TCP address has no scheme.
output "core-tcp" {
  value = stage.core_tcp.address
}

output "core-broker" {
  value = stage.core_broker.websocket_url
}

output "hmi-user" {
  value = stage.hmi_user.url
}
