# A JupyterLab for each student. docs/guides/class.md is the guide.

template "lab" {
  description = "JupyterLab, with a folder that is kept from week to week"
}

stage "volume" "home" {
  scope = "owner"
  keep  = "180d"
}

# The gateway guards only the route. This guards the lab's own port on its node.
stage "secret" "token" {}

stage "job" "jupyter" {
  file = "jupyter.nomad.hcl"
  vars = {
    volume = stage.home.name
    folder = stage.home.path
    token  = stage.token.current
  }
}

stage "route" "lab" {
  to     = stage.jupyter.services.http
  access = "owner"

  # An open tab polls for ever, so JupyterLab itself is asked when it was last used.
  activity {
    ask     = "/api/status"
    headers = { Authorization = "token ${stage.token.current}" }
    ignore  = ["GET /api/*", "/lab/api/*"] # it also PUTs its layout
    mark    = "no_track_activity=1"
  }
}

output "url" {
  value     = "${stage.lab.url}/lab?token=${stage.token.current}"
  sensitive = true
}

lease {
  idle    = "30m"
  on_idle = "sleep"
}
