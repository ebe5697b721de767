package kafkatest

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// Certificate is a self-signed certificate for 127.0.0.1, with its key in two formats. All fields are PEM.
type Certificate struct{ Cert, PKCS1, PKCS8 string }

// NewCertificate returns a Certificate with the given common name.
func NewCertificate(name string) Certificate {
	newEncoder := func(blockType string) func([]byte, error) string {
		return func(der []byte, err error) string {
			if err != nil {
				panic(err) // unreachable: the input is constant
			}
			return string(pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: der}))
		}
	}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	pkcs1 := newEncoder("RSA PRIVATE KEY")(x509.MarshalPKCS1PrivateKey(key), err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(24 * time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	return Certificate{
		Cert:  newEncoder("CERTIFICATE")(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)),
		PKCS1: pkcs1, PKCS8: newEncoder("PRIVATE KEY")(x509.MarshalPKCS8PrivateKey(key)),
	}
}
