package sim

// Every template takes these. A request whose fault is "" has no fault of its own.
const commonInputs = `
input "version" { default = 1 }
input "fault" { default = "" }
input "extra" { default = false }
`

// sources has each template's blocks. faultsOf says which values of "fault" mean something to it.
var sources = map[string]string{
	"web": `
template "web" {}
stage "app" "web" {
  uses     = "version ${input.version}"
  fault    = input.fault
  memory   = input.extra ? 500 : 200
  restarts = 1
}
stage "route" "route" { to = stage.web.services.http }
output "url" { value = stage.route.url }
lease {
  idle = "90s"
  warn = "10s"
}`,

	"shop": `
template "shop" {}
stage "thing" "bucket" {
  note    = "version ${input.version}"
  fault   = contains(["fail", "plan"], input.fault) ? input.fault : ""
  fixed   = input.extra
  guarded = true
}
stage "app" "db" {
  uses       = stage.bucket.key
  disconnect = true
}
stage "app" "migrate" {
  batch = true
  uses  = "${stage.db.services.http.address} version ${input.version}"
  fault = input.fault == "migration" ? "exit" : ""
}
stage "app" "web" {
  count = 2
  uses  = "${stage.db.services.http.address} version ${input.version}"
  fault = contains(["exit", "refused"], input.fault) ? input.fault : ""
  after = [stage.migrate]
}
stage "route" "route" { to = stage.web.services.http }
stage "thing" "extra" {
  when    = input.extra
  note    = input.fault == "expression" ? tonumber(stage.bucket.id) : 0
  guarded = true
}
output "url" { value = stage.route.url }
output "key" { value = stage.bucket.key }`,

	"batch": `
template "batch" {}
stage "app" "run" {
  batch = true
  boot  = input.extra ? "8s" : "0s"
  fault = input.fault
  uses  = request.id
}`,

	"pipeline": `
template "pipeline" {}
stage "thing" "account" {}
stage "app" "first" {
  batch = true
  uses  = input.fault != "" ? input.fault : input.extra ? stage.account.key : "seven"
}
stage "app" "second" {
  batch = true
  uses  = "twice ${try(stage.first.result, "what was lost")}"
}`,

	"gated": `
template "gated" {}
stage "thing" "first" {
  note  = "version ${input.version}"
  renew = true
}
stage "approval" "gate" {
  groups = ["owners"]
  title  = "Let ${stage.first.id} have version ${input.version}"
}
stage "app" "web" {
  after    = [stage.gate]
  fault    = input.fault
  restarts = 0
}`,

	"fallback": `
template "fallback" {}
stage "thing" "first" {
  fault   = input.fault
  note    = "version ${input.version}"
  retries = 1
  timeout = "5s"
}
stage "app" "second" {
  on_failure_of = [stage.first]
  early         = true
}
stage "thing" "last" { note = try(stage.first.id, stage.second.services.http.address) }`,

	"fragile": `
template "fragile" { repair = false }
stage "app" "web" {
  fault = input.fault
  uses  = "version ${input.version}"
}
on_failure "crash_loop" {
  class    = "restart"
  attempts = 1
}
on_failure "health_timeout" {
  class    = "requeue"
  attempts = 1
}`,

	"patient": `
template "patient" {}
stage "app" "web" {
  fault    = input.fault
  restarts = 0
}
on_failure "crash_loop" { class = "pending" }`,

	"preview": `
template "preview" {}
stage "app" "db" { uses = "version ${input.version}" }
stage "app" "create" {
  batch = true
  uses  = stage.db.services.http.address
}
stage "app" "web" {
  after = [stage.create]
  fault = input.fault == "exit" ? "exit" : ""
}
stage "app" "drop" {
  batch = true
  uses  = stage.db.services.http.address
  fault = input.fault == "drop" ? "exit" : ""
}
lease {
  idle      = "8s"
  on_idle   = "sleep"
  max_sleep = "30s"
}`,

	"pooled": `
template "pooled" {}
stage "app" "web" { uses = "version ${input.version}" }
stage "thing" "account" {
  note  = request.owner
  after = [stage.web]
}
pool { size = 1 }`,
}

var faultsOf = map[string][]string{
	"web":      {"exit", "sick", "refused"},
	"shop":     {"fail", "plan", "migration", "exit", "refused", "expression"},
	"batch":    {"exit"},
	"pipeline": {"nonsense"},
	"gated":    {"exit"},
	"fallback": {"fail", "once", "stuck"},
	"fragile":  {"exit", "sick"},
	"patient":  {"exit"},
	"preview":  {"exit", "drop"},
	"pooled":   {""},
}
