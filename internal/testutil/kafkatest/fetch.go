package kafkatest

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ApacheVersion is the release that DownloadApache downloads.
const ApacheVersion = "4.4.0"

// artifacts are the broker, its tools, and the CloudEvents SDK that Java consumers use.
var artifacts = []string{
	"org.apache.kafka:kafka_2.13:" + ApacheVersion,
	"org.apache.kafka:kafka-tools:" + ApacheVersion,
	"org.apache.kafka:kafka-clients:" + ApacheVersion,
	"io.cloudevents:cloudevents-kafka:4.0.1",
	"io.cloudevents:cloudevents-json-jackson:4.0.1",
	"org.slf4j:slf4j-simple:1.7.36",
	// Kafka's versions, which override the SDK's older ones.
	"com.fasterxml.jackson.core:jackson-core:2.21.7",
	"com.fasterxml.jackson.core:jackson-databind:2.21.7",
	"com.fasterxml.jackson.core:jackson-annotations:2.21",
}

// DownloadApache downloads Kafka into the user's cache directory, unless it is cached. It requires Java 25 and Maven.
func DownloadApache(ctx context.Context) (classPath string, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	pom := "<project><modelVersion>4.0.0</modelVersion><groupId>local</groupId>" +
		"<artifactId>kafka</artifactId><version>1</version><dependencies>"
	for _, artifact := range artifacts {
		parts := strings.Split(artifact, ":")
		pom += fmt.Sprintf("<dependency><groupId>%s</groupId><artifactId>%s</artifactId>"+
			"<version>%s</version></dependency>", parts[0], parts[1], parts[2])
	}
	pom += "</dependencies></project>"
	dir := filepath.Join(cache, "kafkasink", fmt.Sprintf("kafka-%s-%.4x", ApacheVersion, sha256.Sum256([]byte(pom))))
	libraryDirectory, markerPath := filepath.Join(dir, "libs"), filepath.Join(dir, "complete")
	if _, err := os.Stat(markerPath); err != nil {
		fmt.Fprintf(os.Stderr, "downloading Apache Kafka %s into %s\n", ApacheVersion, dir)
		pomPath := filepath.Join(dir, "pom.xml")
		if err := errors.Join(os.MkdirAll(dir, 0o750), os.WriteFile(pomPath, []byte(pom), 0o600)); err != nil {
			return "", err
		}
		if err := runCommand(ctx, "mvn", "-B", "-q", "-f", pomPath, "dependency:copy-dependencies",
			"-DoutputDirectory="+libraryDirectory); err != nil {
			return "", fmt.Errorf("downloading Apache Kafka requires Java 25 and Maven: %w", err)
		}
		if err := os.WriteFile(markerPath, nil, 0o600); err != nil {
			return "", err
		}
	}
	return filepath.Join(libraryDirectory, "*"), nil
}

func runCommand(ctx context.Context, name string, args ...string) error {
	if output, err := exec.CommandContext(ctx, name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, output)
	}
	return nil
}
