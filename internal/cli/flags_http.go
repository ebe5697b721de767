package cli

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kafkasink-dev/sink/internal/httpsender"
	"github.com/kafkasink-dev/sink/internal/netutil"
)

// httpFlags configure the HTTP client of a command that sends events.
type httpFlags struct {
	caFile, token, tokenFile string
	timeout                  time.Duration
	concurrency              int
	rate                     float64
}

func (f *httpFlags) addFlags(cmd *cobra.Command, concurrency int) {
	flags := cmd.Flags()
	flags.StringVar(&f.caFile, "ca", "",
		"`FILE` with certificate authorities to trust in addition to the system's, in PEM")
	flags.StringVar(&f.token, "token", "",
		"bearer `TOKEN` to send; other users of this machine can see it, so prefer --token-file")
	flags.StringVar(&f.tokenFile, "token-file", "", "`FILE` with the bearer token")
	flags.DurationVar(&f.timeout, "timeout", 40*time.Second, "timeout of each request")
	flags.IntVar(&f.concurrency, "concurrency", concurrency, "maximum number of events in flight")
	flags.Float64Var(&f.rate, "rate", 0, "maximum number of `EVENTS` per second (default no limit)")
}

func (f *httpFlags) validateFlags() error {
	switch {
	case f.token != "" && f.tokenFile != "":
		return errors.New("specify either --token or --token-file")
	case f.timeout <= 0:
		return fmt.Errorf("--timeout must be above 0, and is %s", f.timeout)
	case !(f.rate >= 0):
		return fmt.Errorf("--rate must be above 0, and is %g", f.rate)
	case f.concurrency < 1 || f.concurrency > 1024:
		return fmt.Errorf("--concurrency must be from 1 to 1024, and is %d", f.concurrency)
	}
	return nil
}

// buildSenderOptions does not set the URL.
func (f *httpFlags) buildSenderOptions(s *session) (options httpsender.Options, err error) {
	options.Timeout = f.timeout
	if f.caFile != "" {
		pem, err := s.readFile(f.caFile)
		if err != nil {
			return options, err
		}
		if !x509.NewCertPool().AppendCertsFromPEM(pem) {
			return options, fmt.Errorf("--ca: %s has no certificate in PEM", f.caFile)
		}
		options.RootCAs = netutil.NewCertPool(string(pem))
	}
	token := []byte(f.token)
	if f.tokenFile != "" {
		if token, err = s.readFile(f.tokenFile); err != nil {
			return options, err
		}
	}
	if fields := strings.Fields(strings.TrimPrefix(string(token), "\ufeff")); len(fields) == 1 {
		options.Token = func() (string, error) { return fields[0], nil }
	} else if f.token+f.tokenFile != "" {
		return options, errors.New(`the token must have no whitespace and no "Bearer" prefix`)
	}
	return options, nil
}

func parseURL(name, text string) (*url.URL, error) {
	u, err := netutil.ParseHTTPURL(text)
	if err != nil {
		return nil, fmt.Errorf("%s %w", name, err)
	}
	return u, nil
}
