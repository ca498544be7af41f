job "compare" {
  type = "batch"

  group "compare" {
    task "compare" {
      driver = "raw_exec"

      env {
        LC_ALL = "C"
      }

      config {
        command = "/bin/sh"
        args = ["-ec", <<-EOT
          cd "$NOMAD_TASK_DIR/loans"
          for schedule in */repay/schedule.csv; do
            awk -F, 'NR > 1 { cost += $3; lender = $1; months = $2 } END { printf "%.2f,%s,%d\n", cost, lender, months }' "$schedule"
          done | sort -n > "$USHER_FILES/ranking.csv"
          awk -F, 'NR == 1 { split($0, best) }
            END { printf "{\"lender\": \"%s\", \"months\": %d, \"cost\": %s, \"offers\": %d}\n", best[2], best[3], best[1], NR }
          ' "$USHER_FILES/ranking.csv" > "$USHER_RESULT"
        EOT
        ]
      }

      resources {
        cpu    = 100
        memory = 64
      }
    }
  }
}
