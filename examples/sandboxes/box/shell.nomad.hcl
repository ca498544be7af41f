job "shell" {
  group "shell" {
    task "shell" {
      driver = "raw_exec"

      # The task only has to stay alive. The work comes in through exec.
      config {
        command = "tail"
        args    = ["-f", "/dev/null"]
      }

      resources {
        cpu    = 100
        memory = 64
      }
    }
  }
}
