package netutil

import (
	"fmt"
	"net/netip"
	"syscall"
)

// ec2MetadataAddress is the only metadata service address that is not link-local.
var ec2MetadataAddress = netip.MustParseAddr("fd00:ec2::254")

// DenyLocalAddresses is a net.Dialer Control function that rejects loopback, link-local and
// metadata addresses. It is called with the resolved address, so a DNS name cannot bypass it.
func DenyLocalAddresses(_, address string, _ syscall.RawConn) error {
	target, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	ip := target.Addr().Unmap().WithZone("")
	if ip.IsLoopback() || ip.IsUnspecified() || ip.IsLinkLocalUnicast() || ip == ec2MetadataAddress {
		return fmt.Errorf("%s is a loopback or link-local address, to which tenants of a cluster may not connect", ip)
	}
	return nil
}
