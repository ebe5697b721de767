LINT_VERSION := v2.16.0
LINT := bin/golangci-lint-$(LINT_VERSION)
GENERATOR_VERSION := v0.23.0
GENERATOR := bin/controller-gen-$(GENERATOR_VERSION)
GENERATE_CRD = $(GENERATOR) crd:allowDangerousTypes=true output:stdout paths=./internal/crd
CRDS := kafkasink relay
FUZZTIME ?= 1m
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
VERSION ?= $(shell git describe --tags --always --dirty)

.PHONY: build test test-race test-kafka test-cluster test-kind test-browser test-monitoring chaos crds lint linter fuzz bench bench-cluster dist

build: ## bin/sink
	CGO_ENABLED=0 go build -trimpath -o bin/sink ./cmd/sink

test: ## everything that needs only Go
	go test ./...

# Compiling takes most of the time, so it skips what the detector has no use for. GOFLAGS reaches the binary's build too.
test-race: ## the same with the race detector, in the binary too
	CGO_ENABLED=1 GOFLAGS="$$(go env GOFLAGS) -gcflags=all=-dwarf=false '-gcflags=k8s.io/...=-N -l -dwarf=false'" go test -race -vet=off $(ARGS) ./...

test-kafka: ## the end-to-end suite on Apache Kafka; needs Java 25, Maven and kcat
	go test -count=1 -timeout 15m -tags apache ./test/e2e -kafka=apache

test-browser: ## the console in headless Chromium; SCREENSHOTS=DIR saves its views
	go test -count=1 -tags browser ./test/e2e -run Browser -screenshots=$(SCREENSHOTS)

test-monitoring: ## the alert rules and the dashboard; needs promtool and jq
	deploy/monitoring/check.sh

chaos: ## the fault suite on three brokers; ARGS=-help lists its flags
	go run ./test/chaos $(ARGS)

test-cluster: ## the image as pods on a local one-node cluster; needs root, Debian, cgroup v1 and micromamba
	test/e2e/cluster/tools.sh
	test/e2e/cluster/local.sh test/e2e/cluster/suite.sh

test-kind: ## the same suite on kind; needs Docker, kind and kubectl
	test/e2e/cluster/kind.sh

crds: $(GENERATOR) ## config/crds, from the markers in internal/api
	set -e; for crd in $(CRDS); do $(GENERATE_CRD)/$$crd >config/crds/$$crd.yaml; done

lint: $(LINT) $(GENERATOR)
	@for crd in $(CRDS); do $(GENERATE_CRD)/$$crd | diff config/crds/$$crd.yaml - || { echo "run make crds"; exit 1; }; done
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	go mod tidy -diff
	go vet -tags cluster,apache,browser ./...
	$(LINT) run

linter: $(LINT) $(GENERATOR)

$(GENERATOR):
	GOBIN=$(CURDIR)/bin go install sigs.k8s.io/controller-tools/cmd/controller-gen@$(GENERATOR_VERSION)
	mv bin/controller-gen $@

$(LINT):
	GOBIN=$(CURDIR)/bin go install -gcflags=all=-dwarf=false -ldflags='-s -w' github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/golangci-lint $@

fuzz: ## each parser for FUZZTIME
	go test ./internal/cloudevent -run '^$$' -fuzz FuzzDecode -fuzztime $(FUZZTIME)
	go test ./internal/cloudevent -run '^$$' -fuzz FuzzEmbeddable -fuzztime $(FUZZTIME)
	go test ./internal/relay/format -run '^$$' -fuzz FuzzDecodeRecord -fuzztime $(FUZZTIME)
	go test ./internal/relay/format -run '^$$' -fuzz FuzzDecodeCommit -fuzztime $(FUZZTIME)
	go test ./internal/dlq -run '^$$' -fuzz FuzzPattern -fuzztime $(FUZZTIME)
	go test ./internal/dlq -run '^$$' -fuzz FuzzOutcome -fuzztime $(FUZZTIME)
	go test ./internal/dlq -run '^$$' -fuzz FuzzArchiveRecord -fuzztime $(FUZZTIME)
	go test ./internal/redact -run '^$$' -fuzz FuzzURL -fuzztime $(FUZZTIME)
	go test ./internal/cli/send -run '^$$' -fuzz FuzzSplitEvents -fuzztime $(FUZZTIME)
	go test ./internal/cloudevent -run '^$$' -fuzz FuzzBatchAndLine -fuzztime $(FUZZTIME)
	go test ./internal/config/manifest -run '^$$' -fuzz FuzzLoad -fuzztime $(FUZZTIME)

bench: ## beside the plain build, or beside URL (with PID for its CPU time); see docs/performance.md
	go run ./bench $(if $(URL),-url $(URL)) $(if $(PID),-pid $(PID)) $(ARGS)

bench-cluster: ## 500 KafkaSinks, 100 Relays, and TLS with OIDC, on the local cluster
	test/e2e/cluster/tools.sh
	test/e2e/cluster/local.sh test/e2e/cluster/suite.sh -test.run TestScale

dist: ## an archive for each of PLATFORMS, and their checksums, in dist/
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
	  name=sink-$(VERSION)-$$(echo $$platform | tr / -); \
	  CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/} go build -trimpath -ldflags='-s -w' -o dist/$$name/sink ./cmd/sink; \
	  cp -R LICENSE README.md CHANGELOG.md docs examples config deploy dist/$$name; \
	  tar -C dist -czf dist/$$name.tar.gz $$name; \
	  rm -r dist/$$name; \
	done
	cd dist && shasum -a 256 *.tar.gz >SHA256SUMS
