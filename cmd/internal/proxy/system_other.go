//go:build !windows

package proxy

import "os"

// systemBundle returns the file in which the system keeps its roots, if there is one.
func systemBundle(string) (string, error) {
	for _, path := range [...]string{
		"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/cert.pem", "/usr/local/etc/ssl/cert.pem",
	} {
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return "", nil
}
