// Package chance is where budgets and stores get their random numbers. They come
// from crypto/rand, which a test can seed, so that a simulation can be replayed.
package chance

import (
	"crypto/rand"
	"encoding/binary"
)

// Uint64 returns 64 random bits.
func Uint64() uint64 {
	var bits [8]byte
	_, _ = rand.Read(bits[:]) // it never fails
	return binary.LittleEndian.Uint64(bits[:])
}

// Below returns a number from 0 up to n, which must be positive.
func Below[N ~int64](n N) N { return N(Uint64() % uint64(n)) }
