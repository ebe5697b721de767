// Command kafka runs one Apache Kafka broker for the local cluster, until it is killed.
//
//	kafka ADDR   listen on ADDR, and print a line when ready
//	kafka        only download Kafka, for a sandbox without a network
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
)

func main() {
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if _, err := kafkatest.DownloadApache(ctx); err != nil {
		log.Fatal(err)
	}
	if len(os.Args) < 2 {
		return
	}
	broker, err := kafkatest.StartApache(ctx, kafkatest.Options{Addr: os.Args[1]})
	if err != nil {
		log.Fatal(err)
	}
	defer broker.Close()
	fmt.Println("Kafka is ready")
	<-ctx.Done()
}
