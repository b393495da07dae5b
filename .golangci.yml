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
          allow:
            - github.com/tickrelay/tickrelay/internal/hatch
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: codec imports none of our packages but the hatch
        backpressure:
          list-mode: lax
          files: ["${config-path}/backpressure/**", "!$test"]
          allow:
            - github.com/tickrelay/tickrelay/codec
            - github.com/tickrelay/tickrelay/internal/delta
            - github.com/tickrelay/tickrelay/internal/feed
            - github.com/tickrelay/tickrelay/internal/hatch
            - github.com/tickrelay/tickrelay/internal/snapshot
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: backpressure imports only codec, the hatch, and the room's deltas, feed and snapshot
        room:
          list-mode: lax
          files: ["${config-path}/room/**", "!$test"]
          allow:
            - github.com/tickrelay/tickrelay/backpressure
            - github.com/tickrelay/tickrelay/codec
            - github.com/tickrelay/tickrelay/internal/delta
            - github.com/tickrelay/tickrelay/internal/feed
            - github.com/tickrelay/tickrelay/internal/hatch
            - github.com/tickrelay/tickrelay/internal/recording
            - github.com/tickrelay/tickrelay/internal/reserved
            - github.com/tickrelay/tickrelay/internal/ring
            - github.com/tickrelay/tickrelay/internal/seating
            - github.com/tickrelay/tickrelay/internal/snapshot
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
          files: ["${config-path}/relay/*/**", "!${config-path}/relay/internal/**", "!$test"]
          allow:
            - github.com/tickrelay/tickrelay/backpressure
            - github.com/tickrelay/tickrelay/codec
            - github.com/tickrelay/tickrelay/internal/
            - github.com/tickrelay/tickrelay/relay
            - github.com/tickrelay/tickrelay/room
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: relay's optional parts import only relay and what it may import
        # The relay's pipeline: each stage imports only what lies below it.
        relay-gate:
          list-mode: lax
          files: ["${config-path}/relay/internal/gate/**", "!$test"]
          allow:
            - github.com/tickrelay/tickrelay/backpressure
            - github.com/tickrelay/tickrelay/codec
            - github.com/tickrelay/tickrelay/internal/
            - github.com/tickrelay/tickrelay/relay/internal/engine
            - github.com/tickrelay/tickrelay/relay/internal/framing
            - github.com/tickrelay/tickrelay/relay/internal/ingress
            - github.com/tickrelay/tickrelay/relay/internal/meter
            - github.com/tickrelay/tickrelay/relay/internal/transport
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: gate imports only what lies below it in docs/architecture.md
        relay-ingress:
          list-mode: lax
          files: ["${config-path}/relay/internal/ingress/**", "!$test"]
          allow:
            - github.com/tickrelay/tickrelay/backpressure
            - github.com/tickrelay/tickrelay/internal/
            - github.com/tickrelay/tickrelay/relay/internal/engine
            - github.com/tickrelay/tickrelay/relay/internal/meter
            - github.com/tickrelay/tickrelay/relay/internal/transport
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: ingress imports only what lies below it in docs/architecture.md
        relay-engine:
          list-mode: lax
          files: ["${config-path}/relay/internal/engine/**", "!$test"]
          allow:
            - github.com/tickrelay/tickrelay/backpressure
            - github.com/tickrelay/tickrelay/codec
            - github.com/tickrelay/tickrelay/internal/
            - github.com/tickrelay/tickrelay/relay/internal/clusterlink
            - github.com/tickrelay/tickrelay/relay/internal/directory
            - github.com/tickrelay/tickrelay/relay/internal/framing
            - github.com/tickrelay/tickrelay/relay/internal/meter
            - github.com/tickrelay/tickrelay/relay/internal/sched
            - github.com/tickrelay/tickrelay/relay/internal/transport
            - github.com/tickrelay/tickrelay/room
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: engine imports only what lies below it in docs/architecture.md
        relay-framing:
          list-mode: lax
          files: ["${config-path}/relay/internal/framing/**", "!$test"]
          allow:
            - github.com/tickrelay/tickrelay/backpressure
            - github.com/tickrelay/tickrelay/codec
            - github.com/tickrelay/tickrelay/internal/delta
            - github.com/tickrelay/tickrelay/internal/feed
            - github.com/tickrelay/tickrelay/internal/hatch
            - github.com/tickrelay/tickrelay/internal/session
            - github.com/tickrelay/tickrelay/internal/snapshot
            - github.com/tickrelay/tickrelay/relay/internal/meter
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: framing imports only what lies below it in docs/architecture.md
            - pkg: net/http
              desc: framing touches no socket
        relay-sched:
          list-mode: lax
          files: ["${config-path}/relay/internal/sched/**", "!$test"]
          allow:
            - github.com/tickrelay/tickrelay/relay/internal/alarm
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: sched knows nothing of the rest
        relay-directory:
          list-mode: lax
          files: ["${config-path}/relay/internal/directory/**", "!$test"]
          allow:
            - github.com/tickrelay/tickrelay/backpressure
            - github.com/tickrelay/tickrelay/codec
            - github.com/tickrelay/tickrelay/internal/snapshot
            - github.com/tickrelay/tickrelay/internal/wildcard
            - github.com/tickrelay/tickrelay/relay/internal/clusterlink
            - github.com/tickrelay/tickrelay/relay/internal/directory/
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: directory imports only what lies below it in docs/architecture.md
        relay-transport:
          list-mode: lax
          files: ["${config-path}/relay/internal/transport/**", "!$test"]
          allow:
            - github.com/tickrelay/tickrelay/internal/
            - github.com/tickrelay/tickrelay/relay/internal/alarm
            - github.com/tickrelay/tickrelay/relay/internal/meter
            - github.com/tickrelay/tickrelay/relay/internal/steer
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: transport imports only what lies below it in docs/architecture.md
        relay-steer:
          list-mode: lax
          files: ["${config-path}/relay/internal/steer/**", "!$test"]
          allow:
            - github.com/tickrelay/tickrelay/internal/session
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: steer knows only the header of a session's packet
        relay-websock:
          list-mode: lax
          files: ["${config-path}/relay/internal/websock/**", "!$test"]
          allow:
            - github.com/tickrelay/tickrelay/internal/
            - github.com/tickrelay/tickrelay/relay/internal/alarm
            - github.com/tickrelay/tickrelay/relay/internal/transport
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: websock knows nothing of sessions and rooms
        relay-clusterlink:
          list-mode: lax
          files: ["${config-path}/relay/internal/clusterlink/**", "!$test"]
          allow:
            - github.com/tickrelay/tickrelay/codec
            - github.com/tickrelay/tickrelay/relay/internal/directory/index
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: clusterlink imports only what lies below it in docs/architecture.md
        relay-meter:
          list-mode: lax
          files: ["${config-path}/relay/internal/meter/**", "!$test"]
          allow:
            - github.com/tickrelay/tickrelay/codec
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: meter imports only what lies below it in docs/architecture.md
        relay-seam:
          list-mode: lax
          files: ["${config-path}/relay/internal/seam/**", "!$test"]
          allow:
            - github.com/tickrelay/tickrelay/codec
            - github.com/tickrelay/tickrelay/internal/recording
            - github.com/tickrelay/tickrelay/relay/internal/clusterlink
            - github.com/tickrelay/tickrelay/relay/internal/directory
            - github.com/tickrelay/tickrelay/relay/internal/framing
            - github.com/tickrelay/tickrelay/relay/internal/meter
            - github.com/tickrelay/tickrelay/relay/internal/sched
            - github.com/tickrelay/tickrelay/relay/internal/transport
          deny:
            - pkg: github.com/tickrelay/tickrelay
              desc: seam imports only what lies below it in docs/architecture.md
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
