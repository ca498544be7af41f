version: "2"

run:
  timeout: 10m
  build-tags: [bench]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocognit
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign

  settings:
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,testing.TB"
        - name: error-naming
        - name: error-return
        - name: indent-error-flow
        - name: receiver-naming
        - name: superfluous-else
        - name: var-naming
    staticcheck:
      # Nomad, Consul and Redis begin many an error message, with their capitals.
      checks: [all, -ST1005, -ST1020, -ST1021, -ST1022, -QF1008]

    # Who may import what. Tests are exempt: they all use internal/teststack.
    depguard:
      rules:
        failure:
          files: ["${base-path}/failure/**", "!$test"]
          list-mode: lax
          deny:
            - { pkg: github.com/usherq/usher, desc: failure imports nothing of ours }
            - { pkg: net/http, desc: failure does no I/O }
            - { pkg: os, desc: failure does no I/O }
        libraries:
          files:
            - ${base-path}/queue/**
            - ${base-path}/templates/**
            - ${base-path}/jobs/**
            - ${base-path}/health/**
            - ${base-path}/stages/**
            - "!**/stages/*/**"
            - "!$test"
          list-mode: lax
          allow: [github.com/usherq/usher/failure]
          deny:
            - { pkg: github.com/usherq/usher, desc: the public packages import only failure }
        below-the-api:
          files:
            - ${base-path}/internal/{admit,engine,kinds,plan,workload}/**
            - "!$test"
          list-mode: lax
          deny:
            - { pkg: github.com/usherq/usher/internal/api, desc: imports go downward only }
            - { pkg: github.com/usherq/usher/internal/client, desc: imports go downward only }
            - { pkg: github.com/usherq/usher/internal/console, desc: imports go downward only }
            - { pkg: github.com/usherq/usher/internal/server, desc: imports go downward only }
        below-the-engine:
          files:
            - ${base-path}/internal/{admit,kinds,plan,workload}/**
            - "!$test"
          list-mode: lax
          deny:
            - { pkg: github.com/usherq/usher/internal/engine, desc: imports go downward only }
        product:
          files: ["!$test", "!**/e2e/**", "!**/internal/teststack/**"]
          list-mode: lax
          deny:
            - { pkg: github.com/usherq/usher/internal/teststack, desc: teststack is for tests }
        licences:
          files: [$all]
          list-mode: lax
          allow: [github.com/hashicorp/nomad/api, github.com/hashicorp/consul/api]
          deny:
            - { pkg: github.com/hashicorp/nomad, desc: only Nomad's api module is open source }
            - { pkg: github.com/hashicorp/consul, desc: only Consul's api module is open source }

  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [bodyclose, gocognit]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
