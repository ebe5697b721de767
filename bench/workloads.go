//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
)

// busySinkCount is the number of sinks in the "100 busy sinks" case.
const busySinkCount = 100

// workload is the default workload with one parameter changed.
type workload struct {
	name string
	load load
	// sink is the last segment of the path; "" means bench. Each sink's topic has the sink's name.
	sink    string
	usesTLS bool
}

func listWorkloads() []workload {
	newLoad := func(s requestSpec) load { return load{requestSpec: s, senderCount: 64} }
	defaultSpec := requestSpec{size: 1024}
	return []workload{
		{name: "usual", load: newLoad(defaultSpec)},
		{name: "200 B", load: newLoad(requestSpec{size: 200})},
		{name: "64 KiB", load: newLoad(requestSpec{size: 64 << 10})},
		{name: "batches of 100", load: load{requestSpec: requestSpec{size: 1024, batchSize: 100}, senderCount: 16}},
		{name: "structured to structured", load: newLoad(requestSpec{size: 1024, isStructured: true})},
		{name: "binary to binary", load: newLoad(defaultSpec), sink: "binary"},
		{name: "structured to binary", load: newLoad(requestSpec{size: 1024, isStructured: true}), sink: "binary"},
		{name: "keyless", load: newLoad(requestSpec{size: 1024, isKeyless: true})},
		{name: "deep JSON", load: newLoad(requestSpec{size: 1024, generateData: generateNestedJSON})},
		{name: "text with escapes", load: newLoad(requestSpec{size: 1024, generateData: generateEscapedText})},
		{name: "non-ASCII text", load: newLoad(requestSpec{size: 1024, generateData: generateNonASCIIText})},
		{name: "binary data", load: newLoad(requestSpec{size: 1024, generateData: generateRandomBytes})},
		{name: "1 connection", load: load{requestSpec: defaultSpec, senderCount: 1}},
		{name: "1,024 connections", load: load{requestSpec: defaultSpec, senderCount: 1024}},
		{name: "1 partition", load: newLoad(defaultSpec), sink: "narrow"},
		{name: "200 partitions", load: newLoad(defaultSpec), sink: "wide"},
		{name: "100 busy sinks", load: load{requestSpec: defaultSpec, senderCount: busySinkCount}, sink: "many"},
		{name: "HTTP/2", load: load{requestSpec: defaultSpec, senderCount: 64, usesHTTP2: true}},
		{name: "TLS", load: newLoad(defaultSpec), usesTLS: true},
		{name: "HTTP/2 with TLS", load: load{requestSpec: defaultSpec, senderCount: 64, usesHTTP2: true}, usesTLS: true},
		// Last, because the heaps remain large afterwards.
		{name: "900 KiB", load: load{requestSpec: requestSpec{size: 900 << 10}, senderCount: 16}},
	}
}

// buildLoad returns the load for s, or false if s does not support the workload.
func (v workload) buildLoad(s *server) (load, bool) {
	l, target := v.load, s.url
	if v.usesTLS {
		target = s.tlsURL
	}
	if target == "" || s.name == "plain" && (v.sink != "" || l.usesHTTP2) {
		return l, false
	}
	if l.batchSize > 0 && s.name != "sink" && s.name != baselineDirectory {
		l.batchSize, l.senderCount = 0, 64 // the server does not support batches
	}
	switch base := strings.TrimSuffix(target, topic); v.sink {
	case "":
		l.targets = []string{target}
	case "many":
		for i := range busySinkCount {
			l.targets = append(l.targets, fmt.Sprint(base, "many-", i))
		}
	default:
		l.targets = []string{base + v.sink}
	}
	return l, true
}

// measureWorkloads measures each workload on both servers.
func (b *bench) measureWorkloads() error {
	casePattern, err := regexp.Compile(*caseFilter)
	if err != nil {
		return err
	}
	servers, err := b.startWorkloadServers()
	for _, s := range servers {
		defer s.stop()
	}
	if err != nil {
		return err
	}
	fmt.Printf("Receiving: the default workload (64 connections, keyed 1 KiB orders, binary to structured, "+
		"12 partitions) with one parameter changed. Each pair is sink / %s\n\n", servers[0].name)
	fmt.Println("| Case | Events/s | CPU µs per event | p99 ms | Anonymous MiB | Per CPU-second |")
	fmt.Println("| --- | --- | --- | --- | --- | --- |")
	for _, v := range listWorkloads() {
		if !casePattern.MatchString(v.name) {
			continue
		}
		if l, ok := v.buildLoad(servers[0]); ok && *otherURL != "" { // a JVM must compile each new code path first
			if _, err := l.run(b.ctx, limitDuration(*warmUpTime/4)); err != nil {
				return fmt.Errorf("%s: %w", v.name, err)
			}
		}
		results, err := b.runInterleaved(servers, v.buildLoad)
		if err != nil {
			return fmt.Errorf("%s: %w", v.name, err)
		}
		reference, result := results[0], results[1]
		row := fmt.Sprintf("| %s | %.0f / %.0f | %.1f / %.1f | %.1f / %.1f | %.0f / %.0f | **%.2fx** |", v.name,
			result.rate, reference.rate, result.cpuMicros, reference.cpuMicros, result.p99, reference.p99, result.memory,
			reference.memory, reference.cpuMicros/result.cpuMicros)
		fmt.Println(strings.NewReplacer(" / NaN", "", "**NaNx**", "").Replace(row))
	}
	return nil
}

func (b *bench) startWorkloadServers() (servers []*server, err error) {
	partitionCounts := map[string]int32{topic: 12, "binary": 12, "narrow": 1, "wide": 200}
	for i := range busySinkCount {
		partitionCounts[fmt.Sprint("many-", i)] = 1
	}
	var manifests []string
	for name, count := range partitionCounts {
		if err := b.createTopic(name, count); err != nil {
			return nil, err
		}
		manifests = append(manifests,
			newSinkManifest(name, b.broker, map[bool]string{true: "binary", false: "structured"}[name == "binary"]))
	}
	certificate, pemPath := kafkatest.NewCertificate("bench"), filepath.Join(b.dir, "tls.pem")
	if err := os.WriteFile(pemPath, []byte(certificate.Cert+certificate.PKCS8), 0o600); err != nil {
		return nil, err
	}
	startSink := func() (*server, error) {
		addrs, err := kafkatest.FindFreeAddrs(1)
		if err != nil {
			return nil, err
		}
		s, err := b.startSink("/default/bench", manifests, "--tls-listen", addrs[0], "--tls-cert", pemPath,
			"--tls-key", pemPath)
		if err == nil {
			s.tlsURL = "https://" + addrs[0] + "/default/bench"
		}
		return s, err
	}
	other, err := b.startComparison(b.broker, startSink)
	if err != nil {
		return nil, err
	}
	current, err := startSink()
	if err != nil {
		return []*server{other}, err
	}
	servers = []*server{other, current}
	return servers, b.warmUpServers(servers)
}
