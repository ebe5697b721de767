version: "2"
run:
  build-tags: [cluster, apache, browser]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocognit, intrange, lll, misspell, nolintlint, revive, unconvert, unparam, usestdlibvars, wastedassign]
  settings:
    gocognit: {min-complexity: 25}
    lll: {line-length: 120}
    depguard:
      rules:
        kafka-clients-only-in-internal-kafka:
          files: ["$all", "!$test", "!**/internal/kafka/**", "!**/bench/**", "!**/test/**", "!**/internal/testutil/**", "!**/internal/devkafka/**"]
          deny:
            - {pkg: github.com/IBM/sarama, desc: use internal/kafka}
            - {pkg: github.com/twmb/franz-go, desc: use internal/kafka}
        api-imports-nothing-of-ours:
          files: ["**/internal/api/**"]
          deny:
            - {pkg: github.com/kafkasink-dev/sink, desc: convert to runtime types in internal/config}
        format-imports-no-runtime-package:
          files: ["**/internal/relay/format/**"]
          list-mode: lax
          allow:
            - github.com/kafkasink-dev/sink/internal/cloudevent
            - github.com/kafkasink-dev/sink/internal/redact
          deny:
            - {pkg: github.com/kafkasink-dev/sink, desc: stored formats depend only on the codec}
        dispatch-does-no-io:
          files: ["**/internal/relay/dispatch/**", "**/internal/httpsender/**", "**/pkg/delivery/**"]
          deny:
            - {pkg: github.com/kafkasink-dev/sink/internal/kafka, desc: declare an interface instead}
            - {pkg: k8s.io, desc: accept plain values instead}
            - {pkg: knative.dev, desc: accept plain values instead}
        only-server-connects-ingress-and-relay:
          files: ["**/internal/relay/**", "**/internal/dlq/**", "**/internal/operations/**"]
          deny:
            - {pkg: github.com/kafkasink-dev/sink/internal/ingress, desc: internal/server connects them}
        ingress-knows-no-relay:
          files: ["**/internal/ingress/**", "**/internal/kafkasink/**"]
          deny:
            - {pkg: github.com/kafkasink-dev/sink/internal/relay, desc: internal/server connects them}
        server-imports-no-front-end:
          files: ["**/internal/server/**", "!$test"]
          deny:
            - {pkg: github.com/kafkasink-dev/sink/internal/config/manifest, desc: front ends call Server.Apply}
            - {pkg: github.com/kafkasink-dev/sink/internal/controller, desc: front ends call Server.Apply}
        only-main-imports-the-cli:
          files: ["$all", "!**/cmd/sink/**", "!**/internal/cli/**"]
          deny:
            - {pkg: github.com/kafkasink-dev/sink/internal/cli, desc: move shared logic to internal/operations}
  exclusions:
    presets: [std-error-handling] # Close, and printing
    rules:
      - {linters: [lll], source: '// \+kubebuilder:'} # a marker cannot be wrapped
formatters:
  enable: [gci]
  settings:
    gci:
      sections: [standard, default, localmodule]
