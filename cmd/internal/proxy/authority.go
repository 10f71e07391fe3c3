package proxy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"time"
)

// validity is under the 825 days that macOS allows.
const validity = 800 * 24 * time.Hour

// certify makes an authority that is constrained to the hosts, and one
// certificate for each of them. The authority's key is dropped on return, so
// nothing else can ever be signed, even for a client that ignores constraints.
func certify(hosts []string) (authority []byte, certificates map[string]tls.Certificate, err error) {
	issuer, signer, err := newAuthority(hosts)
	if err != nil {
		return nil, nil, err
	}
	certificates = map[string]tls.Certificate{}
	for _, host := range hosts {
		if certificates[host], err = issue(host, issuer, signer); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", host, err)
		}
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Raw}), certificates, nil
}

func newAuthority(hosts []string) (*x509.Certificate, *ecdsa.PrivateKey, error) {
	signer, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	from := time.Now().Add(-24 * time.Hour)
	template := &x509.Certificate{
		// Clients look an issuer up by name, and nested wrappers share a bundle.
		Subject:   pkix.Name{CommonName: "thr proxy " + rand.Text()[:10]},
		NotBefore: from, NotAfter: from.Add(validity),
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		PermittedDNSDomainsCritical: true,
	}
	constrain(template, hosts)
	der, err := x509.CreateCertificate(rand.Reader, template, template, signer.Public(), signer)
	if err != nil {
		return nil, nil, err
	}
	// Parsing gives the key identifier, which strict clients want in each certificate.
	issuer, err := x509.ParseCertificate(der)
	return issuer, signer, err
}

func constrain(authority *x509.Certificate, hosts []string) {
	for _, host := range hosts {
		if ip := parseIP(host); ip != nil {
			authority.PermittedIPRanges = append(authority.PermittedIPRanges, &net.IPNet{IP: ip, Mask: net.CIDRMask(8*len(ip), 8*len(ip))})
		} else {
			authority.PermittedDNSDomains = append(authority.PermittedDNSDomains, host)
		}
	}
	// A kind of name that is not listed would be unconstrained.
	if authority.PermittedDNSDomains == nil {
		authority.PermittedDNSDomains = []string{"invalid"}
	}
	if authority.PermittedIPRanges == nil {
		for _, size := range [...]int{net.IPv4len, net.IPv6len} {
			authority.ExcludedIPRanges = append(authority.ExcludedIPRanges, &net.IPNet{IP: make(net.IP, size), Mask: make(net.IPMask, size)})
		}
	}
}

// parseIP returns an address in its shortest form, or nil for a name.
func parseIP(host string) net.IP {
	ip := net.ParseIP(host)
	if short := ip.To4(); short != nil {
		return short
	}
	return ip
}

func issue(host string, issuer *x509.Certificate, signer *ecdsa.PrivateKey) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"thr proxy"}},
		NotBefore: issuer.NotBefore, NotAfter: issuer.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	if ip := parseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), signer)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
