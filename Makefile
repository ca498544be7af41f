.DEFAULT_GOAL := help
.PHONY: sim bench dist help dev build install test test-console test-stress test-containers test-twin test-upgrade test-programs lint lint-js lint-lua chaos tools test-tools clean

# The tests in e2e that kill servers or load the machine, by how their names begin.
STRESS := Chaos FilesGoThroughS3 BatchVerdicts CutOffReplica NoReplicaStandsDown IdleAndMaxWaitFire ProgramThatFollows OutageSpends \
	RequestsSurviveAFailover EveryRequestIsClaimedThough ARequestIsClaimedThough ARequestStartsOverWhenItsNode DeployedJob \
	ModulesAnApprovalAndJobsSurvive KeysRotateTwice NomadHoldsOnlyAHandful TwentyGuestbooks AFullCluster WarmPools LoansExample \
	EachTimeOfASchedule TeamsOnTwoClients PrometheusTakes
stress = ^Test($(subst $() ,|,$(strip $(STRESS))))

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' Makefile

dev: tools install ## Run Usher with its own Redis, Consul and Nomad, until Ctrl-C
	@exec bin/usher dev

build: ## Build bin/usher
	go build -o bin/usher ./cmd/usher

install: build ## Link bin/usher into a folder on PATH
	@scripts/link.sh

test: test-tools ## Run the tests under the race detector, and 200 seeds of the simulation
	@scripts/test.sh -skip '^TestConsole|$(stress)'
	@scripts/sim.sh 200

sim: ## Run SEEDS (1000) seeds of the simulation, which needs only Redis
	@command -v redis-server >/dev/null || scripts/tools.sh servers
	@scripts/sim.sh $(or $(SEEDS),1000)

test-console: ## Drive the console in Chromium
	@scripts/tools.sh servers nomad-new browser npm
	. scripts/goflags.sh && go test -vet=off -count=1 -timeout 20m -run '$(or $(RUN),^TestConsole)' ./e2e

test-stress: ## Run the tests that kill servers or load the machine
	@scripts/tools.sh servers nomad-new examples s3 prometheus
	. scripts/goflags.sh && go test -vet=off -count=1 -timeout 20m -run '$(or $(RUN),$(stress))' ./e2e

test-containers: ## Run the tests on a Docker engine of their own; needs root
	@[ "$$(id -u)" = 0 ] || { echo "These tests start a Docker engine, so run them as root." >&2; exit 1; }
	@scripts/tools.sh servers nomad-new containers
	@go mod download
	. scripts/goflags.sh && go test -vet=off -tags containers -count=1 -timeout 20m -exec "'$(CURDIR)/scripts/isolate.sh'" -run '$(or $(RUN),Container)' ./e2e

test-twin: ## Compare jobs under Usher with the same jobs straight on Nomad
	@scripts/tools.sh servers nomad-new
	. scripts/goflags.sh && go test -vet=off -tags twin -count=1 -timeout 20m -p 1 -run '$(or $(RUN),Twin)' ./internal/stack/sim ./e2e

test-upgrade: tools ## Pass live requests between the last release and this code
	. scripts/goflags.sh && go test -vet=off -tags upgrade -count=1 -timeout 20m -run '$(or $(RUN),Upgrade)' ./e2e

test-programs: ## Follow the longer guides, with real JupyterLab and PostgreSQL
	@scripts/tools.sh servers nomad-new examples programs
	. scripts/goflags.sh && go test -vet=off -tags programs -count=1 -timeout 20m -run '$(or $(RUN),^TestGuideTo)' ./e2e

# The linter's cache names files by their full paths, so checkouts cannot share one.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/.tools/lint/cache
# It compiles every dependency first, and spends much of that time collecting garbage.
lint: export GOGC = 400
lint: lint-js lint-lua ## Run golangci-lint, import rules included, lint-js and lint-lua
	@scripts/tools.sh lint
	. scripts/goflags.sh && .tools/lint/bin/golangci-lint run
	@! grep -rnE --include='*.go' --exclude='*_test.go' '^\s*(go |select \{)' failure $$(find internal -type d | grep -E '/(capacity|course|cycle|decide|feasible|forecast|jobwarn|machine|quota|timetable)$$') || \
		{ echo "A pure package starts no goroutine." >&2; exit 1; }

lint-js: ## Run ESLint and the type checker on the console's modules
	@scripts/tools.sh npm
	PATH="$$PATH:$$PWD/.tools/node/bin" npm run --silent lint

lint-lua: ## Run luacheck on the scripts that Redis runs
	@scripts/tools.sh luacheck
	luacheck --quiet .

chaos: tools ## Run 500 requests through 100 faults, then 60 volumes through 70; SEED=n repeats a mix
	go test ./e2e -count=1 -timeout 30m -v -run '^TestChaos$$' -chaos.requests 500 -chaos.faults 100 -chaos.seed $(or $(SEED),0)
	@scripts/tools.sh nomad-new
	go test ./e2e -count=1 -timeout 30m -v -run '^TestChaosVolumes$$' -chaos.volumes 60 -chaos.volume-faults 70 -chaos.seed $(or $(SEED),0)

bench: tools ## Measure against baselines, on a quiet machine; BENCH=Name picks some
	@scripts/tools.sh caddy
	go test -tags bench -p 1 -count=1 -timeout 120m -run '^$$' -skip FrontPage -bench '$(or $(BENCH),.)' -benchtime 1x ./e2e ./bench ./internal/admit/... ./internal/workload

dist: ## Build the release archives into dist
	@scripts/dist.sh

tools: ## Put Nomad, Consul and Redis into .tools
	@scripts/tools.sh servers

test-tools: ## The same, and what else some tests use: a newer Nomad, python3, Node.js, an S3 server
	@scripts/tools.sh servers nomad-new examples npm s3

clean: ## Remove bin and .tools
	rm -rf bin .tools
