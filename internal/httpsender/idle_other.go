//go:build !unix

package httpsender

import "net"

// isIdleConnectionAlive cannot check on this system, so no connection is reused after idleCheckThreshold.
func isIdleConnectionAlive(net.Conn) bool { return false }
