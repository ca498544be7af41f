.DEFAULT_GOAL := help
.PHONY: bench dist help dev build install test lint lint-js chaos tools test-tools clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-11s %s\n", $$1, $$2 }' Makefile

dev: tools install ## Run Usher with its own Redis, Consul and Nomad, until Ctrl-C
	@exec bin/usher dev

build: ## Build bin/usher
	go build -o bin/usher ./cmd/usher

install: build ## Link bin/usher into a folder on PATH
	@scripts/link.sh

test: test-tools ## Run every test under the race detector
	@scripts/test.sh

# The linter's cache names files by their full paths, so checkouts cannot share one.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/.tools/lint/cache
# It compiles every dependency first, and spends much of that time collecting garbage.
lint: export GOGC = 400
lint: lint-js ## Run golangci-lint, import rules included, and lint-js
	@scripts/tools.sh lint
	. scripts/goflags.sh && .tools/lint/bin/golangci-lint run

lint-js: ## Run ESLint and the type checker on the console's modules
	@scripts/tools.sh node
	PATH="$$PATH:$$PWD/.tools/node/bin" sh -c 'npm ci --no-audit --no-fund --ignore-scripts && npm run --silent lint'

chaos: tools ## Run 500 requests through 100 faults; SEED=n repeats a mix
	go test ./e2e -count=1 -timeout 30m -v -run '^TestChaos$$' -chaos.requests 500 -chaos.faults 100 -chaos.seed $(or $(SEED),0)

bench: tools ## Measure against baselines, on a quiet machine; BENCH=Name picks some
	go test -tags bench -p 1 -count=1 -timeout 60m -run '^$$' -skip FrontPage -bench '$(or $(BENCH),.)' -benchtime 1x ./e2e ./bench ./internal/workload

dist: ## Build the release archives into dist
	@scripts/dist.sh

tools: ## Put Nomad, Consul and Redis into .tools
	@scripts/tools.sh servers

test-tools: ## The same, and what else some tests use: a newer Nomad, Chromium, python3
	@scripts/tools.sh servers nomad-new browser examples

clean: ## Remove bin and .tools
	rm -rf bin .tools
