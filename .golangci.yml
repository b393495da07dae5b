version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - makezero
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - wastedassign
  settings:
    revive:
      rules:
        - name: exported
        - name: package-comments
    depguard:
      rules:
        product:
          list-mode: lax
          files: ["$all", "!${config-path}/internal/testkit/**", "!${config-path}/test/**", "!$test"]
          deny:
            - pkg: github.com/tickrelay/tickrelay/internal/testkit
              desc: the product imports no test rig
            - pkg: github.com/tickrelay/tickrelay/test/
              desc: the product imports no test suite
        codec:
          list-mode: lax
          files: ["${config-path}/codec/**", "!$test"]
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: codec imports none of our packages
        backpressure:
          list-mode: lax
          files: ["${config-path}/backpressure/**", "!$test"]
          allow:
            - github.com/tickrelay/tickrelay/codec
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: backpressure imports only codec
        room:
          list-mode: lax
          files: ["${config-path}/room/**", "!$test"]
          allow:
            - github.com/tickrelay/tickrelay/backpressure
            - github.com/tickrelay/tickrelay/codec
            - github.com/tickrelay/tickrelay/internal/feed
            - github.com/tickrelay/tickrelay/internal/ring
            - github.com/tickrelay/tickrelay/room/internal/
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: room imports only codec, backpressure and its own machinery
        internal:
          list-mode: lax
          files: ["${config-path}/internal/**", "!${config-path}/internal/testkit/**", "!$test"]
          allow:
            - github.com/tickrelay/tickrelay/backpressure
            - github.com/tickrelay/tickrelay/codec
            - github.com/tickrelay/tickrelay/internal/
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: internal packages import only codec, backpressure and each other
        client:
          list-mode: lax
          files: ["${config-path}/client/**", "!$test"]
          allow:
            - github.com/tickrelay/tickrelay/backpressure
            - github.com/tickrelay/tickrelay/client
            - github.com/tickrelay/tickrelay/codec
            - github.com/tickrelay/tickrelay/internal/
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: client imports only codec, backpressure and internal packages
        relay:
          list-mode: lax
          files: ["${config-path}/relay/*.go", "!$test"]
          allow:
            - github.com/tickrelay/tickrelay/backpressure
            - github.com/tickrelay/tickrelay/codec
            - github.com/tickrelay/tickrelay/internal/
            - github.com/tickrelay/tickrelay/relay/internal/
            - github.com/tickrelay/tickrelay/room
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: relay imports only room, backpressure, codec and internal packages
        relay-parts:
          list-mode: lax
          files: ["${config-path}/relay/*/**", "!$test"]
          allow:
            - github.com/tickrelay/tickrelay/backpressure
            - github.com/tickrelay/tickrelay/codec
            - github.com/tickrelay/tickrelay/internal/
            - github.com/tickrelay/tickrelay/relay
            - github.com/tickrelay/tickrelay/room
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: relay's optional parts import only relay and what it may import
        loadtest:
          list-mode: lax
          files: ["${config-path}/loadtest/**", "!$test"]
          allow:
            - github.com/tickrelay/tickrelay/client
            - github.com/tickrelay/tickrelay/codec
            - github.com/tickrelay/tickrelay/internal/
            - github.com/tickrelay/tickrelay/loadtest
            - github.com/tickrelay/tickrelay/relay
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: loadtest imports only client, relay, codec and internal packages
        gnet:
          list-mode: lax
          files: ["$all", "!${config-path}/relay/internal/transport/**", "!$test"]
          deny:
            - pkg: github.com/panjf2000/gnet
              desc: only relay/internal/transport uses gnet
  exclusions:
    presets:
      - std-error-handling
    paths:
      - node_modules

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
