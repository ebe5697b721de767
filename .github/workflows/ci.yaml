name: ci
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 25
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the upgrade test builds an earlier release
      - uses: actions/setup-go@v5
        with:
          go-version: "1.27"
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: "25"
      - run: sudo apt-get update && sudo apt-get install -y kcat
      - run: make test lint test-race test-kafka
  kind:
    runs-on: ubuntu-latest
    timeout-minutes: 25
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version: "1.27"
      - run: go install sigs.k8s.io/kind@v0.33.0
      - run: make test-kind
