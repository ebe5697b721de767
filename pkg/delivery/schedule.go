package delivery

import (
	"fmt"
	"math"
	"sort"
	"strings"
	"time"

	"github.com/kafkasink-dev/sink/internal/humanize"
)

// String describes the retry schedule. It lists the first delays, and summarizes the rest.
func (p Policy) String() string {
	if p.Retries == 0 {
		return "none: the first failure is dead-lettered"
	}
	const maxListedDelays = 15
	var delays []string
	for n := 1; n <= min(p.Retries, maxListedDelays); n++ {
		delays = append(delays, humanize.FormatDuration(p.getBackoff(n)))
	}
	if remainingCount := p.Retries - maxListedDelays; remainingCount > 0 {
		delays = append(delays, fmt.Sprintf("and %d more of up to %s", remainingCount,
			humanize.FormatDuration(p.getBackoff(p.Retries))))
	}
	return fmt.Sprintf("%d, after %s (%s in total, plus up to 10%% jitter)",
		p.Retries, strings.Join(delays, ", "), p.formatTotalDelay())
}

// formatTotalDelay sums the delays in floating point and in closed form, because Retries may be in the billions.
func (p Policy) formatTotalDelay() string {
	p.MaxDelay = p.getMaxDelay()
	uncappedCount := sort.Search(p.Retries, func(i int) bool { return p.getBackoff(i+1) == p.MaxDelay })
	n := float64(uncappedCount)
	factors := n * (n + 1) / 2
	if !p.Linear {
		factors = math.Exp2(min(n, 63)) - 1
	}
	sum := factors*float64(p.Delay) + float64(p.Retries-uncappedCount)*float64(p.MaxDelay)
	if year := float64(365 * 24 * time.Hour); sum > 2*year {
		return fmt.Sprintf("%.0f years", sum/year)
	}
	return humanize.FormatDuration(time.Duration(sum))
}
