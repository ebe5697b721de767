// Package console is the web interface of the dead-letter tools: a page
// with no build step and no external assets, and its JSON API.
package console

import (
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"strings"
	"time"
)

//go:embed page
var pageFiles embed.FS

// Server is a running console.
type Server struct {
	*http.Server
	// URL has the token in its fragment, which a browser does not send in requests.
	URL string
}

// ValidateAddress rejects an address that other machines could reach.
func ValidateAddress(addr string) error {
	if !isLoopback(addr) {
		return fmt.Errorf("address %q is invalid: the console listens on loopback only, such as 127.0.0.1:8000; "+
			"for remote access, use ssh -L", addr)
	}
	return nil
}

func isLoopback(hostAndPort string) bool {
	host, _, err := net.SplitHostPort(hostAndPort)
	if err != nil {
		host = hostAndPort
	}
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

// Listen serves the page, and passes its requests under /api/ to api.
func Listen(addr string, api http.Handler) (*Server, error) {
	if err := ValidateAddress(addr); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	token := rand.Text()
	files, _ := fs.Sub(pageFiles, "page") // the directory is embedded
	handler := newProtectedHandler(token, http.FileServerFS(files), api)
	server := &Server{
		Server: &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second},
		URL:    "http://" + listener.Addr().String() + "/#token=" + token,
	}
	go server.Serve(listener) //nolint:errcheck // it ends with Close
	return server, nil
}

// newProtectedHandler rejects cross-origin requests and DNS rebinding.
// The API also requires token, which excludes other users of this machine.
func newProtectedHandler(token string, files, api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; "+
			"form-action 'none'; require-trusted-types-for 'script'")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-store")
		origin := r.Header.Get("Origin")
		switch {
		case !isLoopback(r.Host) || origin != "" && origin != "http://"+r.Host:
			rejectRequest(w, http.StatusForbidden, "the console accepts only same-origin requests on loopback")
		case !strings.HasPrefix(r.URL.Path, "/api/"):
			files.ServeHTTP(w, r)
		case subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1:
			rejectRequest(w, http.StatusUnauthorized,
				"This page has no valid token. Open the complete URL that sink console printed; each run has a new token.")
		default:
			api.ServeHTTP(w, r)
		}
	})
}
