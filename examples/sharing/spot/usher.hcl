template "spot" {
  description = "A worker that may borrow another team's room, and gives it back"
  import      = ["worker"]
}

# It is warned this long before it is stopped.
preemptible {
  grace = "3s"
}
