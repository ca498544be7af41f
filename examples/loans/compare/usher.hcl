# The step after the sweep in docs/guides/batch.md. It is given every member's files, and gives one result.
#
#   usher submit compare --after offers -i array=offers

template "compare" {
  description = "Finds the cheapest of an array of loans"
}

input "array" {
  description = "The name or ID of an array of the template loan"
  type        = string
}

stage "shared" "loans" {
  request = input.array
}

stage "job" "compare" {
  file  = "compare.nomad.hcl"
  files = { loans = stage.loans.files } # local/loans/INDEX/repay/schedule.csv
}

output "cheapest" {
  value = stage.compare.result
}

output "lowest_payment" {
  value = min([for member in stage.loans.results : member.repay.payment]...)
}
