package proxy

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// bundleVariables each name a file that replaces some client's roots.
var bundleVariables = [...]string{
	"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO", "DENO_CERT", "PIP_CERT",
	"HTTPLIB2_CA_CERTS", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", "NIX_SSL_CERT_FILE",
}

// wgetRoots stands for wget's setting among the variables, since wget has none.
const wgetRoots = "ca_certificate"

// trust maps each client's variable to the files or folders of roots that the client
// had, before thr adds its authority.
type trust map[string][]string

// readTrust gives each client the roots that it would use without thr. A client
// that was given few is not slowed by the system's many, nor made to trust them.
func readTrust(env environment, system, wget string) trust {
	folders := filepath.SplitList(env.get("SSL_CERT_DIR"))
	general := append([]string{system, env.get("SSL_CERT_FILE")}, folders...)
	t := trust{"SSL_CERT_FILE": general, "NODE_EXTRA_CA_CERTS": {env.get("NODE_EXTRA_CA_CERTS")}, wgetRoots: {wget}}
	// Two clients fall back on another variable.
	if file := env.get("SSL_CERT_FILE"); file != "" {
		t["CURL_CA_BUNDLE"] = append(folders, file)
	}
	if file := env.get("CURL_CA_BUNDLE"); file != "" {
		t["REQUESTS_CA_BUNDLE"] = []string{file}
	}
	for _, name := range bundleVariables {
		if own := env.get(name); own != "" {
			t[name] = []string{own}
		} else if t[name] == nil {
			t[name] = general
		}
	}
	return t
}

// pool returns the roots by which thr checks servers: those that any of the
// clients has. It is nil if they are only the system's.
func (t trust) pool(system string) *x509.CertPool {
	own := slices.DeleteFunc(slices.Concat(slices.Collect(maps.Values(t))...), func(path string) bool {
		return path == "" || path == os.Getenv("SSL_CERT_FILE") || path == system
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
func (t trust) write(dir string, authority []byte, env *environment) (wget string, err error) {
	written := map[string]string{}
	for name, roots := range t {
		key := strings.Join(roots, "\x00")
		if written[key] == "" {
			written[key] = filepath.Join(dir, fmt.Sprintf("roots-%d.pem", len(written)))
			err = cmp.Or(err, writePublic(written[key], slices.Concat(authority, readRoots(roots))))
		}
		if name == wgetRoots {
			wget = written[key]
		} else {
			env.set(name, written[key])
		}
	}
	return wget, err
}

// writePublic writes a file that a command can still read after it changes user, whatever the umask.
func writePublic(path string, data []byte) error {
	return cmp.Or(os.WriteFile(path, data, 0o600), os.Chmod(path, 0o644)) //nolint:gosec // it holds no secret
}

// readRoots returns each certificate in the files and folders once, and none
// of the keys that may be with them. What cannot be read, no client trusted.
func readRoots(paths []string) []byte {
	var files []string
	for _, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			files = append(files, filepath.Join(path, entry.Name()))
		}
		files = append(files, path)
	}
	var roots []byte
	seen := map[string]bool{}
	for _, file := range files {
		data, _ := os.ReadFile(file)
		data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
		for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
			if strings.HasSuffix(block.Type, "CERTIFICATE") && !seen[string(block.Bytes)] {
				seen[string(block.Bytes)] = true
				roots = append(roots, pem.EncodeToMemory(block)...)
			}
		}
	}
	return roots
}
