# The work of docs/guides/sharing.md. Once it has started, nothing displaces it.

template "worker" {
  description = "A service that holds 400 MB"
}

stage "job" "work" {
  file = "work.nomad.hcl"
}
