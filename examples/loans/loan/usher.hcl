# One run of the sweep in docs/guides/batch.md. It leaves a result and a file.
#
#   usher submit loan --name offers --each-file offers.csv

template "loan" {
  description = "Works out the monthly payments of one loan"
}

input "lender" {
  type    = string
  default = "Any lender"
  pattern = "^[\\pL\\pN][\\pL\\pN .&'-]*$"
}

input "amount" {
  type    = number
  default = 250000
  min     = 1
}

input "rate" {
  description = "Interest, in percent a year"
  type        = number
  min         = 0
  max         = 100
}

input "years" {
  type    = number
  default = 25
  min     = 1
  max     = 50
}

input "fee" {
  type    = number
  default = 0
  min     = 0
}

stage "job" "repay" {
  file = "repay.nomad.hcl"
  vars = {
    lender = input.lender
    amount = input.amount
    rate   = input.rate
    years  = input.years
    fee    = input.fee
  }
}

lease {
  time_limit = "5m"
}
