package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kafkasink-dev/sink/internal/devkafka"
)

// fileFlags select a command's manifests, and optionally the embedded broker.
type fileFlags struct {
	paths            []string
	embeddedKafkaDir string
}

func (f *fileFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&f.paths, "filename", "f", nil,
		"`PATH` of a manifest or a directory of manifests; - is standard input")
	cmd.Flags().StringVar(&f.embeddedKafkaDir, "embedded-kafka", "",
		"for development: use an embedded broker with its data in `DIR`, and ignore bootstrapServers")
	// These fail only if the flag does not exist.
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
	_ = cmd.MarkFlagDirname("embedded-kafka")

	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(f.paths) == 0 {
			return errors.New("no manifests: specify a file or a directory with -f")
		}
		f.paths = append(f.paths, args...) // as after -f *.yaml
		return nil
	}
}

// openDevBroker returns the address of the --embedded-kafka broker, or "" without that flag.
func (f *fileFlags) openDevBroker(cmd *cobra.Command) (addr string, stop func(), err error) {
	if f.embeddedKafkaDir == "" {
		return "", func() {}, nil
	}
	broker, err := devkafka.Open(cmd.Context(), f.embeddedKafkaDir)
	if err != nil {
		return "", nil, fmt.Errorf("cannot start the embedded broker: %w", err)
	}
	cmd.PrintErrf("Embedded Kafka at %s, stored in %s. For development only: "+
		"it has no replication, and bootstrapServers are ignored.\n", broker.Addr, f.embeddedKafkaDir)
	return broker.Addr, broker.Close, nil
}

// outputFlag chooses between a table and JSON.
type outputFlag string

func (o *outputFlag) addFlag(cmd *cobra.Command) {
	cmd.Flags().StringVarP((*string)(o), "output", "o", "table", "`FORMAT`: table, or json for scripts")
}

func (o outputFlag) validateFormat() error {
	if o != "" && o != "table" && !o.isJSON() {
		return fmt.Errorf("--output must be table or json, and is %q", string(o))
	}
	return nil
}

func (o outputFlag) isJSON() bool { return o == "json" }

// rejectEmptyFlags prevents a script's unset variable from selecting every dead letter, or another cluster.
func rejectEmptyFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		isBlank := func(value string) bool { return strings.TrimSpace(value) == "" }
		if flag.Name != "reason" && (len(values) == 0 || slices.ContainsFunc(values, isBlank)) {
			err = fmt.Errorf("--%s is empty", flag.Name)
		}
	})
	return err
}
