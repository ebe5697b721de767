package netutil

import "testing"

// This test opens no connection: the function only classifies addresses.
func TestDenyLocalAddresses(t *testing.T) {
	for address, isLocal := range map[string]bool{
		"127.0.0.1:80": true, "127.9.9.9:80": true, "[::1]:80": true, "[::ffff:127.0.0.1]:80": true,
		"0.0.0.0:80": true, "[::]:80": true,
		"169.254.1.1:80": true, "[::ffff:169.254.1.1]:80": true, "[fe80::1%eth0]:80": true,
		"[" + ec2MetadataAddress.String() + "]:80": true,
		"10.0.0.1:80": false, "192.0.2.1:443": false, "[2001:db8::1]:80": false, "[fd12::1]:80": false,
	} {
		if err := DenyLocalAddresses("tcp", address, nil); (err != nil) != isLocal {
			t.Errorf("%s: actual error %v, expected an error: %t", address, err, isLocal)
		}
	}
}
