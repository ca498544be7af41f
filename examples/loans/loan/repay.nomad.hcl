variable "lender" { type = string }
variable "amount" { type = number }
variable "rate" { type = number }
variable "years" { type = number }
variable "fee" { type = number }

job "repay" {
  type = "batch"

  group "repay" {
    task "repay" {
      driver = "raw_exec"

      # Inputs go in as variables, so that none is ever read as code.
      env {
        LENDER = var.lender
        AMOUNT = var.amount
        RATE   = var.rate
        YEARS  = var.years
        FEE    = var.fee
        LC_ALL = "C"
      }

      config {
        command = "awk"
        args = [<<-EOT
          BEGIN {
            owed = ENVIRON["AMOUNT"]; rate = ENVIRON["RATE"] / 1200; months = int(ENVIRON["YEARS"] * 12)
            payment = rate > 0 ? owed * rate / (1 - (1 + rate) ^ -months) : owed / months
            schedule = ENVIRON["USHER_FILES"] "/schedule.csv"
            print "lender,month,cost,owed" > schedule
            printf "%s,0,%.2f,%.2f\n", ENVIRON["LENDER"], cost = ENVIRON["FEE"], owed > schedule
            for (month = 1; month <= months; month++) {
              interest = sprintf("%.2f", owed * rate); cost += interest; owed += owed * rate - payment
              printf "%s,%d,%.2f,%.2f\n", ENVIRON["LENDER"], month, interest, (month < months ? owed : 0) > schedule
            }
            printf "{\"payment\": %.2f, \"cost\": %.2f}\n", payment, cost > ENVIRON["USHER_RESULT"]
            printf "%d payments of %.2f\n", months, payment
          }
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
