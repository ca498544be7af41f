job "outsider" {
  group "outsider" {
    task "outsider" {
      driver = "raw_exec"

      # It stands for any job that is given straight to Nomad.
      config {
        command = "tail"
        args    = ["-f", "/dev/null"]
      }

      resources {
        cpu    = 100
        memory = 150
      }
    }
  }
}
