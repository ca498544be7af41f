# A run that waits its turn, and ends as completed or failed.
#
#   usher submit batch --wait -i limit=1000

template "batch" {
  description = "Counts the primes below a limit, then ends"
}

input "limit" {
  type    = number
  default = 100
  min     = 2
  max     = 1000000
}

stage "job" "count" {
  file = "count.nomad.hcl"
  vars = { limit = input.limit }
}

lease {
  time_limit = "10m"
}
