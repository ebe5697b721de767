// Command sink is a CloudEvents sink and dead-letter service for Kafka.
package main

import (
	"os"

	"github.com/kafkasink-dev/sink/internal/cli"
)

func main() { os.Exit(cli.Run()) }
