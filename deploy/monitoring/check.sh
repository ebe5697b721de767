#!/usr/bin/env bash
# Tests the alert rules, and parses the dashboard's queries. It requires promtool and jq.
set -euo pipefail
cd "$(dirname "$0")"
promtool test rules alerts_test.yaml
jq '{groups: [{name: "dashboard", rules: [.panels[].targets[].expr | gsub("\\$__rate_interval"; "5m")] | to_entries | map({record: "query\(.key)", expr: .value})}]}' dashboard.json |
  promtool check rules /dev/stdin
