package proxy

import (
	"encoding/pem"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/windows"
)

// systemBundle writes the system's roots into dir, since Windows keeps them in no file.
func systemBundle(dir string) (path string, err error) {
	store, err := windows.CertOpenSystemStore(0, windows.StringToUTF16Ptr("ROOT"))
	if err != nil {
		return "", os.NewSyscallError("open the system's roots", err)
	}
	defer func() { _ = windows.CertCloseStore(store, 0) }()
	var roots []byte
	// Each call frees the certificate before it, and an error ends the list.
	for c, err := windows.CertEnumCertificatesInStore(store, nil); err == nil; c, err = windows.CertEnumCertificatesInStore(store, c) {
		roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: unsafe.Slice(c.EncodedCert, c.Length)})...)
	}
	path = filepath.Join(dir, "system.pem")
	return path, os.WriteFile(path, roots, 0o600)
}
