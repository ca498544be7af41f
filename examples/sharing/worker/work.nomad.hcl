job "work" {
  group "work" {
    task "work" {
      driver = "raw_exec"

      # It does nothing but hold its room.
      config {
        command = "tail"
        args    = ["-f", "/dev/null"]
      }

      resources {
        cpu    = 100
        memory = 400
      }
    }
  }
}
