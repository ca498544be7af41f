# The sandbox of docs/guides/sandboxes.md.

template "box" {
  description = "A place to run commands, used once and thrown away"

  # Its owner may use `usher exec` and `usher cp`.
  exec = true
}

stage "job" "shell" {
  file = "shell.nomad.hcl"
}

# Two are kept ready, and up to ten while they go quickly.
pool {
  size = 2
  max  = 10
}

# One that its owner forgets is released.
lease {
  idle = "5m"
  max  = "1h"
}
