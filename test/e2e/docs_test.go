package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	codeBlockPattern  = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	inlineCodePattern = regexp.MustCompile("`[^`\n]*`")
	headingPattern    = regexp.MustCompile(`(?m)^#+ (.+)$`)
	linkTargetPattern = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)`)
	// GitHub removes these characters from a heading to derive its anchor.
	anchorPunctuationPattern = regexp.MustCompile(`[^\pL\pN_ -]`)
	// A shell command is a here-document that ends in EOF, or a line with its continuation lines.
	shellCommandPattern = regexp.MustCompile(`(?m)^.*<<'EOF'\n(?s:.*?)^EOF$|^(?:.*\\\n)*.+$`)
)

// extractCodeBlocks returns the fenced code blocks of a page in docs/ that have the given language.
func extractCodeBlocks(t *testing.T, page, language string) []string {
	t.Helper()
	var blocks []string
	for _, match := range codeBlockPattern.FindAllStringSubmatch(readFile(t, filepath.Join(repositoryRoot, "docs", page)),
		-1) {
		if match[1] == language {
			blocks = append(blocks, match[2])
		}
	}
	if len(blocks) == 0 {
		t.Fatalf("%s has no %s code block", page, language)
	}
	return blocks
}

func TestDocsGoExamplesCompile(t *testing.T) {
	t.Parallel()
	for index, source := range extractCodeBlocks(t, "go-api.md", "go") {
		t.Run(fmt.Sprint("block ", index+1), func(t *testing.T) {
			// The file is outside the module's directory, so it cannot import internal packages.
			path := filepath.Join(t.TempDir(), "main.go")
			requireNoError(t, os.WriteFile(path, []byte(source), 0o600))
			// Unlike `go build`, this compiles the program without spending seconds on linking it.
			if output, err := exec.CommandContext(t.Context(), "go", "list", "-export", path).CombinedOutput(); err != nil {
				t.Errorf("go list -export: %v\n%s\nsource:\n%s", err, output, source)
			}
		})
	}
}

func TestDocsLinksResolve(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob(filepath.Join(repositoryRoot, "docs", "*.md"))
	requireNoError(t, err)
	linkCount := 0
	for _, page := range append(pages, filepath.Join(repositoryRoot, "README.md"),
		filepath.Join(repositoryRoot, "CHANGELOG.md")) {
		prose := inlineCodePattern.ReplaceAllString(readWithoutCodeBlocks(t, page), "")
		for _, match := range linkTargetPattern.FindAllStringSubmatch(prose, -1) {
			link := match[1]
			if strings.Contains(link, "://") {
				continue
			}
			linkCount++
			relativePath, anchor, hasAnchor := strings.Cut(link, "#")
			target := page
			if relativePath != "" {
				target = filepath.Join(filepath.Dir(page), relativePath)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: link %q: %v", page, link, err)
			} else if hasAnchor && !collectAnchors(t, target)[anchor] {
				t.Errorf("%s: link %q: %s has no heading with the anchor %q", page, link, target, anchor)
			}
		}
	}
	if linkCount == 0 {
		t.Error("found no relative links")
	}
}

func readWithoutCodeBlocks(t *testing.T, path string) string {
	t.Helper()
	return codeBlockPattern.ReplaceAllString(readFile(t, path), "")
}

// collectAnchors returns the anchor that GitHub generates for each distinct heading of a Markdown file.
func collectAnchors(t *testing.T, path string) map[string]bool {
	t.Helper()
	anchors := map[string]bool{}
	for _, match := range headingPattern.FindAllStringSubmatch(readWithoutCodeBlocks(t, path), -1) {
		text := anchorPunctuationPattern.ReplaceAllString(strings.ToLower(match[1]), "")
		anchors[strings.ReplaceAll(text, " ", "-")] = true
	}
	return anchors
}

// The addresses in the tutorial and in its manifest. The test replaces them with ephemeral ports.
const (
	tutorialServerAddress     = "127.0.0.1:8080"
	tutorialSubscriberAddress = "127.0.0.1:8081"
)

// tutorialShell runs the commands of docs/getting-started.md in order, in a temporary directory.
type tutorialShell struct {
	t                 *testing.T
	remainingCommands []string
	directory         string
	subscriberAddress string
	server            *process
}

func newTutorialShell(t *testing.T) *tutorialShell {
	// Closing each connection causes a transport error, as an unused port does, but no other process can bind this port.
	subscriber := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		panic(http.ErrAbortHandler)
	}))
	t.Cleanup(subscriber.Close)
	script := strings.Join(extractCodeBlocks(t, "getting-started.md", "sh"), "")
	s := &tutorialShell{
		t:                 t,
		remainingCommands: shellCommandPattern.FindAllString(script, -1),
		directory:         t.TempDir(),
		subscriberAddress: subscriber.Listener.Addr().String(),
	}
	manifest := s.replaceAddresses(readFile(t, filepath.Join(repositoryRoot, "examples", "kafka-dls.yaml")))
	requireNoError(t, os.Mkdir(filepath.Join(s.directory, "examples"), 0o700))
	requireNoError(t, os.WriteFile(filepath.Join(s.directory, "examples", "kafka-dls.yaml"), []byte(manifest), 0o600))
	return s
}

func (s *tutorialShell) replaceAddresses(text string) string {
	text = strings.ReplaceAll(text, tutorialSubscriberAddress, s.subscriberAddress)
	if s.server != nil {
		text = strings.ReplaceAll(text, tutorialServerAddress, s.server.addr)
	}
	return text
}

// popCommand returns the page's next command, which must start with expectedPrefix.
func (s *tutorialShell) popCommand(expectedPrefix string) string {
	s.t.Helper()
	if len(s.remainingCommands) == 0 {
		s.t.Fatalf("the page has no more commands, expected one that starts with %q", expectedPrefix)
	}
	command := s.remainingCommands[0]
	s.remainingCommands = s.remainingCommands[1:]
	if !strings.HasPrefix(command, expectedPrefix) {
		s.t.Fatalf("next command: actual %q, expected one that starts with %q", command, expectedPrefix)
	}
	return s.replaceAddresses(command)
}

// installBinary substitutes for `go install`: it installs the binary under test on the shell's PATH.
func (s *tutorialShell) installBinary() {
	s.t.Helper()
	assertEqual(s.t, "install command", s.popCommand("go install"), "go install ./cmd/sink")
	binary, err := buildBinary()
	requireNoError(s.t, err)
	binary, err = filepath.Abs(binary)
	requireNoError(s.t, err)
	requireNoError(s.t, os.Symlink(binary, filepath.Join(s.directory, "sink")))
}

// startScript provides "y" on standard input, for the confirmation prompt of a replay.
func (s *tutorialShell) startScript(script string) *process {
	s.t.Helper()
	env := []string{
		"TUTORIAL_DIRECTORY=" + s.directory, "PATH=" + s.directory + ":" + os.Getenv("PATH"), "no_proxy=127.0.0.1",
	}
	return startProgram(s.t, "sh", env, "y\n", "-ec", "cd \"$TUTORIAL_DIRECTORY\"\n"+script)
}

func (s *tutorialShell) startServer() {
	s.t.Helper()
	command := s.popCommand("sink serve")
	s.server = s.startScript("exec " + command + " --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0").waitUntilListening()
}

// runCommand runs the page's next command. It must exit with 0, and print each of expectedOutput on standard output.
func (s *tutorialShell) runCommand(expectedPrefix string, expectedOutput ...string) {
	s.t.Helper()
	command := s.popCommand(expectedPrefix)
	p := s.startScript(command)
	if exitCode := p.waitForExit(); exitCode != 0 {
		s.t.Fatalf("exit code of %q: actual %d, expected 0", command, exitCode)
	}
	assertContains(s.t, p.stdout.String(), expectedOutput...)
}

func (s *tutorialShell) waitUntilReady(name string) {
	s.t.Helper()
	waitUntil(s.t, name+" is ready", func() bool { return s.server.getMetric(`sink_ready\{.*name="`+name+`"`) == 1 })
}

func TestDocsGettingStarted(t *testing.T) {
	t.Parallel()
	shell := newTutorialShell(t)
	shell.installBinary()
	shell.runCommand("sink version", "sink ")
	shell.runCommand("sink demo", "deadletterreason", "exhausted")

	shell.runCommand("mkdir")
	shell.startServer()
	shell.waitUntilReady("kafka-dls")
	shell.waitUntilReady("orders")
	shell.runCommand("sink send")

	shell.runCommand("sink check", "1m33s")
	shell.runCommand("sed")
	shell.server.waitForLog(`reloaded`)
	shell.runCommand("sink send")
	shell.server.waitForLog(`reason=exhausted`)

	shell.runCommand("sink dlq causes", "4711", "order-1", shell.subscriberAddress+"/orders")
	shell.runCommand("sink dlq show", "order-1", "exhausted", "unresolved")
	shell.runCommand("sink dlq export", `"id":"order-1"`, `"deadletterattempts":6`, `"knativeerrordata":`)

	shell.runCommand("sed")
	shell.runCommand("cat")
	shell.waitUntilReady("inbox")
	shell.runCommand("sink dlq replay")
	shell.runCommand("sink dlq list", "order-1", "delivered")
	assertEqual(t, "events accepted by inbox", shell.server.getMetric(`sink_accepted_total\{.*name="inbox"`), 1)

	if _, err := exec.LookPath("curl"); err == nil {
		shell.runCommand("curl", "202 Accepted", "Kafka-Partition", "Kafka-Offset")
	} else {
		t.Logf("curl is not installed, so this command was skipped: %s", shell.popCommand("curl"))
	}
	assertEqual(t, "commands that the test does not run", strings.Join(shell.remainingCommands, "\n"), "")
	shell.server.stop()
}
