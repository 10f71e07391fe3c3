//go:build !linux

package fetch

import (
	"errors"
	"os"
)

func openUnnamed(string) *os.File { return nil }

func link(*os.File, string) error { return errors.ErrUnsupported }
