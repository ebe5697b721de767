// Package e2e runs the built binary as a black box, and reads Kafka with a different client library than the product
// uses.
//
//	go test ./test/e2e                 on the embedded broker
//	go test ./test/e2e -kafka=apache   on Apache Kafka
package e2e

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/kafkasink-dev/sink/internal/devkafka"
	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
)

// testTimeout limits every wait in the tests.
const testTimeout = 90 * time.Second

const repositoryRoot = "../.."

var (
	kafkaKind = flag.String("kafka", "embedded",
		"the broker to use: embedded, apache, or the `address` of a running one")
	builtBinary = flag.String("binary", "", "the `path` of the binary to test, instead of building it")

	workDir string
	broker  string // shared by all tests, each of which uses separate topics
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // the tests mostly wait; the command line can override this
	flag.Parse()
	if err := runWithKafka(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runWithKafka(m *testing.M) (err error) {
	if workDir, err = os.MkdirTemp("", "sink-e2e-"); err != nil {
		return err
	}
	defer os.RemoveAll(workDir)
	switch *kafkaKind {
	case "embedded":
		embedded, err := devkafka.Open(context.Background(), filepath.Join(workDir, "kafka"))
		if err != nil {
			return err
		}
		defer embedded.Close()
		broker = embedded.Addr
	case "apache":
		apache, err := kafkatest.StartApache(context.Background(), kafkatest.Options{})
		if err != nil {
			return err
		}
		defer apache.Close()
		broker = apache.Addr
	default:
		broker = *kafkaKind
	}
	m.Run()
	return nil
}

// buildBinary builds the product, with the race detector if the test binary was built with it.
var buildBinary = sync.OnceValues(func() (string, error) {
	if *builtBinary != "" {
		return *builtBinary, nil
	}
	// Reading the sources' metadata makes the go test cache depend on them.
	for _, dir := range []string{"cmd", "internal", "pkg", "go.mod"} {
		err := filepath.Walk(filepath.Join(repositoryRoot, dir), func(_ string, _ fs.FileInfo, err error) error {
			return err
		})
		if err != nil {
			return "", err
		}
	}
	path := filepath.Join(workDir, "sink")
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	build := exec.Command("go", "build", fmt.Sprint("-race=", race), "-o", path, repositoryRoot+"/cmd/sink")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	return path, nil
})

// receiveWithTimeout returns the channel's next value.
func receiveWithTimeout[T any](t *testing.T, description string, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(testTimeout):
		t.Fatalf("timed out waiting for %s", description)
		panic("unreachable")
	}
}

// waitUntil polls isReached. Use it for state in Kafka or in the product that has no change notification.
func waitUntil(t *testing.T, description string, isReached func() bool) {
	t.Helper()
	deadline, ticker := time.After(testTimeout), time.Tick(25*time.Millisecond)
	for !isReached() {
		select {
		case <-ticker:
		case <-deadline:
			t.Fatalf("timed out waiting until %s", description)
		}
	}
}
