package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// startConsole starts `sink console`, and returns its URL, address and token.
func (f *deadLetterFixture) startConsole() (url, addr, token string) {
	p := startProcess(f.t, "", "console", "-f", f.manifestPath)
	parts := p.waitForOutput(&p.stdout, `http://(\S+)/#token=(\S+)`)
	return parts[0], parts[1], parts[2]
}

func TestConsoleRejectsOtherOrigins(t *testing.T) {
	f := newDeadLetterFixture(t, "")
	_, addr, token := f.startConsole()
	console := &process{t: t, addr: addr}
	for _, c := range []struct {
		host, origin, token string
		expectedStatus      int
	}{
		{addr, "http://" + addr, token, http.StatusOK},
		{addr, "http://" + addr, "", http.StatusUnauthorized},
		{addr, "http://" + addr, token + "x", http.StatusUnauthorized},
		{addr, "http://shop.example", token, http.StatusForbidden},
		{addr, "null", token, http.StatusForbidden},
		{"shop.example", "http://shop.example", token, http.StatusForbidden},
	} {
		request, err := http.NewRequest(http.MethodPost, "http://"+addr+"/api/status", strings.NewReader("{}"))
		requireNoError(t, err)
		request.Host, request.Header = c.host, http.Header{"Origin": {c.origin}, "Authorization": {"Bearer " + c.token}}
		response, err := http.DefaultClient.Do(request)
		requireNoError(t, err)
		assertEqual(t, fmt.Sprint(c), response.StatusCode, c.expectedStatus)
		requireNoError(t, response.Body.Close())
	}
	page := console.sendRaw("GET / HTTP/1.1\r\nHost: " + addr + "\r\n\r\n")
	assertContains(t, page.header.Get("Content-Security-Policy")+page.body, "default-src 'self'", "sink console")
	runCommand(t, 2, "", "console", "-f", f.manifestPath, "--listen", ":0")
}
