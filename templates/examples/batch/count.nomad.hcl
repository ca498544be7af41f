variable "limit" {
  type = number
}

job "count" {
  type = "batch"

  group "count" {
    task "count" {
      driver = "raw_exec"

      config {
        command = "awk"
        args = ["-v", "limit=${var.limit}", <<-EOT
          BEGIN {
            for (n = 2; n < limit; n++) {
              if (n in composite) continue
              primes++
              for (multiple = n * n; multiple < limit; multiple += n) composite[multiple] = 1
            }
            print primes + 0, "primes below", limit
          }
        EOT
        ]
      }

      resources {
        cpu    = 100
        memory = 128
      }
    }
  }
}
