package proxy

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/netip"
	"time"
)

// validity is under the 825 days that macOS allows.
const validity = 800 * 24 * time.Hour

// certify makes an authority that is constrained to the hosts, and one
// certificate for each of them. The authority's key is dropped on return, so
// nothing else can ever be signed, even for a client that ignores constraints.
func certify(hosts []string) (authority []byte, certificates map[string]tls.Certificate, err error) {
	issuer, err := newAuthority(hosts)
	if err != nil {
		return nil, nil, err
	}
	certificates = map[string]tls.Certificate{}
	for _, host := range hosts {
		if certificates[host], err = issue(host, &issuer); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", host, err)
		}
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Leaf.Raw}), certificates, nil
}

func newAuthority(hosts []string) (tls.Certificate, error) {
	template := &x509.Certificate{
		// Clients look an issuer up by name, and nested wrappers share a bundle.
		Subject:  pkix.Name{CommonName: "thr proxy " + rand.Text()[:10]},
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, MaxPathLenZero: true, PermittedDNSDomainsCritical: true,
	}
	// A kind of name that is not listed would be unconstrained, so each has one that no server has.
	for _, host := range append([]string{"invalid", "255.255.255.255"}, hosts...) {
		if ip, err := netip.ParseAddr(host); err == nil {
			template.PermittedIPRanges = append(template.PermittedIPRanges, &net.IPNet{IP: ip.AsSlice(), Mask: net.CIDRMask(ip.BitLen(), ip.BitLen())})
		} else {
			template.PermittedDNSDomains = append(template.PermittedDNSDomains, host)
		}
	}
	return sign(template, nil)
}

func issue(host string, issuer *tls.Certificate) (tls.Certificate, error) {
	template := &x509.Certificate{
		Subject:  pkix.Name{Organization: []string{"thr proxy"}},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	return sign(template, issuer)
}

// sign makes a certificate with a new key. Without an issuer, it signs itself.
func sign(template *x509.Certificate, issuer *tls.Certificate) (c tls.Certificate, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return c, err
	}
	from := time.Now().Add(-24 * time.Hour)
	template.NotBefore, template.NotAfter, template.BasicConstraintsValid = from, from.Add(validity), true
	issuer = cmp.Or(issuer, &tls.Certificate{Leaf: template, PrivateKey: key})
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return c, err
	}
	// Parsing gives the key identifier, which strict clients want in each certificate.
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}
