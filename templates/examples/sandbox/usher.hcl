# A sandbox that is there the moment it is asked for. Each is used once.

template "sandbox" {
  description = "A throw-away environment from a warm pool"
  import      = ["guestbook"]

  # Its owner may use `usher exec` and `usher cp`.
  exec = true
}

# Two are kept ready for the default inputs, and up to ten while they go quickly.
pool {
  size = 2
  max  = 10
}

lease {
  idle = "5m"
  max  = "1h"
}
