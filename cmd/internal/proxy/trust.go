package proxy

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// bundleVariables each name a file that replaces some client's roots.
var bundleVariables = [...]string{
	"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO", "DENO_CERT", "PIP_CERT",
	"HTTPLIB2_CA_CERTS", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", "NIX_SSL_CERT_FILE",
}

// trust says which roots the command's clients had, before thr adds its authority.
type trust struct {
	// roots maps a variable to the files or folders that it stands for.
	roots map[string][]string
	// system is the file of the system's roots, and wget that which the user's wgetrc adds.
	system, wget string
}

// readTrust gives each client the roots that it would use without thr. A client
// that was given few is not slowed by the system's many, nor made to trust them.
func readTrust(env environment, system, wget string) *trust {
	general := []string{system, env.get("SSL_CERT_FILE")}
	t := &trust{system: system, wget: wget, roots: map[string][]string{"SSL_CERT_FILE": general, "NODE_EXTRA_CA_CERTS": {env.get("NODE_EXTRA_CA_CERTS")}}}
	// These two clients read a second variable.
	second := map[string]string{"CURL_CA_BUNDLE": "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE": "CURL_CA_BUNDLE"}
	for _, name := range bundleVariables {
		t.roots[name] = general
		if own := cmp.Or(env.get(name), env.get(second[name])); own != "" {
			t.roots[name] = []string{own}
		}
	}
	return t
}

// pool returns the roots by which thr checks servers: those that any of the
// clients has. It is nil if they are only the system's.
func (t *trust) pool() *x509.CertPool {
	own := []string{t.wget}
	for _, paths := range t.roots {
		own = append(own, paths...)
	}
	own = slices.DeleteFunc(own, func(path string) bool {
		return path == "" || path == os.Getenv("SSL_CERT_FILE") || path == t.system
	})
	if len(own) == 0 {
		return nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM(readRoots(own))
	return roots
}

// write puts the bundles into dir, and names them in env. wget has no variable
// for its bundle, so that is returned.
func (t *trust) write(dir string, authority []byte, env *environment) (wget string, err error) {
	written := map[string]string{}
	bundle := func(roots []string) string {
		key := strings.Join(roots, "\x00")
		if written[key] == "" {
			written[key] = filepath.Join(dir, fmt.Sprintf("roots-%d.pem", len(written)))
			err = cmp.Or(err, os.WriteFile(written[key], slices.Concat(authority, readRoots(roots)), 0o600))
		}
		return written[key]
	}
	for name, roots := range t.roots {
		env.set(name, bundle(roots))
	}
	wget = bundle([]string{t.wget})
	return wget, err
}

// readRoots returns each certificate in the files and folders once, and none
// of the keys that may be with them. What cannot be read, no client trusted.
func readRoots(paths []string) []byte {
	var files []string
	for _, path := range paths {
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			files = append(files, filepath.Join(path, entry.Name()))
		}
		files = append(files, path)
	}
	slices.Sort(files)
	var roots []byte
	seen := map[string]bool{}
	for _, file := range slices.Compact(files) {
		data, _ := os.ReadFile(file)
		for block, rest := pem.Decode(bytes.TrimPrefix(data, []byte("\uFEFF"))); block != nil; block, rest = pem.Decode(rest) {
			if strings.HasSuffix(block.Type, "CERTIFICATE") && !seen[string(block.Bytes)] {
				seen[string(block.Bytes)] = true
				roots = append(roots, pem.EncodeToMemory(block)...)
			}
		}
	}
	return roots
}
