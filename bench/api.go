//go:build linux

package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// measureGoAPI compares the Go API with other Kafka clients that write the same records.
func (b *bench) measureGoAPI() error {
	fmt.Println("A Go program writing keyless events in binary mode; blocking sends come from 64 goroutines")
	fmt.Println("\n| Delay | Data | Method | Events/s | Baseline | Events/s | Ratio |")
	fmt.Println("| --- | --- | --- | --- | --- | --- | --- |")
	names := map[string]string{"async": "SendAsync", "send": "Send", "sarama": "Sarama alone", "sdk": "sdk-go's sender"}
	defer b.proxy.Delay.Store(0)
	for _, c := range []struct {
		delay             time.Duration
		dataBytes         int
		method, reference string
	}{
		{0, 100, "async", "sarama"}, {0, 10000, "async", "sarama"}, {0, 100, "send", "sdk"},
		{2 * time.Millisecond, 100, "async", "sdk"}, {2 * time.Millisecond, 100, "send", "sdk"},
	} {
		b.proxy.Delay.Store(int64(c.delay))
		var rates [2][]float64
		for range *roundCount {
			for i, method := range []string{c.method, c.reference} {
				cmd := b.newPinnedCommand("producers", method, b.getBrokerAddr(c.delay), topic, strconv.Itoa(c.dataBytes),
					roundDuration.String())
				output, err := cmd.CombinedOutput()
				rate, parseErr := strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
				if err != nil || parseErr != nil {
					return fmt.Errorf("producers %s failed: %s", method, output)
				}
				rates[i] = append(rates[i], rate)
			}
		}
		methodRate, referenceRate := getMedian(rates[0]), getMedian(rates[1])
		fmt.Printf("| %s | %d B | %s | %.0f | %s | %.0f | **%.2fx** |\n", c.delay, c.dataBytes, names[c.method], methodRate,
			names[c.reference], referenceRate, methodRate/referenceRate)
	}
	return nil
}

// getBrokerAddr bypasses the proxy if delay is 0.
func (b *bench) getBrokerAddr(delay time.Duration) string {
	if delay > 0 {
		return b.proxy.Addr
	}
	return b.broker
}
