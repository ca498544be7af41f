version: "2"

run:
  timeout: 25m # With an empty cache it compiles every dependency, which takes 8 minutes on 2 slow cores.
  build-tags: [bench, containers, programs, twin, upgrade]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocognit
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign

  settings:
    # The pure packages. The exclusions below keep this to them.
    forbidigo:
      analyze-types: true
      forbid:
        - { pattern: '^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$', msg: a pure package is given the time }
        - { pattern: '^(fmt\.(Print|Scan).*|print|println)$', msg: a pure package does no I/O }
        - { pattern: '^(workload\.Runner|queue\.(Queue|Lease|Admission)|jobs\.Client|templates\.Store|health\.Watcher|api\.Client|stages\.Module)(\..*)?$', msg: a pure package calls no server }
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

    # Who may import what. Tests are exempt: they all use internal/stack/teststack.
    depguard:
      rules:
        failure:
          files: ["${base-path}/failure/**", "!$test"]
          list-mode: lax
          deny:
            - { pkg: github.com/usherq/usher, desc: failure imports nothing of ours }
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
          allow:
            - github.com/usherq/usher/failure
            - github.com/usherq/usher/internal/base
          deny:
            - { pkg: github.com/usherq/usher, desc: the public packages import only failure and internal/base }
        base:
          files: ["${base-path}/internal/base/**", "!$test"]
          list-mode: lax
          deny:
            - { pkg: github.com/usherq/usher, desc: a leaf imports nothing of ours }
        pure:
          files: ["${base-path}/failure/**", "**/internal/**/{capacity,course,cycle,decide,feasible,forecast,jobwarn,machine,quota,timetable}/**", "!**/capacitytest/**", "!$test"]
          list-mode: lax
          allow: [net/netip, net/url]
          deny:
            - { pkg: os, desc: a pure package does no I/O }
            - { pkg: net, desc: a pure package does no I/O }
            - { pkg: log, desc: a pure package does no I/O }
            - { pkg: github.com/redis, desc: a pure package does no I/O }
            - { pkg: sync, desc: a pure package has no goroutines }
            - { pkg: golang.org/x/sync, desc: a pure package has no goroutines }
            - { pkg: math/rand, desc: a pure package gives the same answer every time }
            - { pkg: crypto/rand, desc: a pure package gives the same answer every time }
        command-line:
          files: ["${base-path}/cmd/**", "${base-path}/internal/client/**", "!$test"]
          list-mode: lax
          deny:
            - { pkg: github.com/usherq/usher/internal/serving/api, desc: a client takes the API's documents from package wire }
        client:
          files: ["${base-path}/client/**", "${base-path}/internal/client/*.go", "${base-path}/internal/client/inside/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/cenkalti/backoff/v5
            - github.com/coder/websocket
            - github.com/usherq/usher/failure
            - github.com/usherq/usher/internal/base
            - github.com/usherq/usher/internal/client$
            - github.com/usherq/usher/internal/client/inside
        below-the-api:
          files:
            - ${base-path}/internal/{admit,authoring,engine,kinds,workload}/**
            - "!$test"
          list-mode: lax
          deny:
            - { pkg: github.com/usherq/usher/internal/serving, desc: imports go downward only }
            - { pkg: github.com/usherq/usher/internal/client, desc: imports go downward only }
            - { pkg: github.com/usherq/usher/internal/server, desc: imports go downward only }
        below-the-engine:
          files:
            - ${base-path}/internal/{admit,authoring,kinds,workload}/**
            - "!$test"
          list-mode: lax
          deny:
            - { pkg: github.com/usherq/usher/internal/engine, desc: imports go downward only }
        below-admission:
          files:
            - ${base-path}/internal/{authoring,engine,kinds,workload}/**
            - "!$test"
          list-mode: lax
          deny:
            - { pkg: github.com/usherq/usher/internal/admit$, desc: imports go downward only }
        product:
          files: ["!$test", "!**/e2e/**", "!**/internal/stack/teststack/**"]
          list-mode: lax
          deny:
            - { pkg: github.com/usherq/usher/internal/stack/teststack, desc: teststack is for tests }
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
        linters: [bodyclose, forbidigo, gocognit]
      - path-except: ^failure/|/(capacity|course|cycle|decide|feasible|forecast|jobwarn|machine|quota|timetable)/
        linters: [forbidigo]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
