//go:build linux

package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// procField returns the value on a "name: value" line of a file, or nothing.
func procField(path, name string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func procBytes(path, name string) (float64, error) {
	var kib float64
	if _, err := fmt.Sscanf(procField(path, name), "%f kB", &kib); err != nil {
		return 0, fmt.Errorf("read %s in %s: %w", name, path, err)
	}
	return kib * 1024, nil
}

// peakOf returns the peak memory, in bytes, of a process that is still running.
func peakOf(pid int) (float64, error) {
	return procBytes(fmt.Sprintf("/proc/%d/status", pid), "VmHWM")
}

// cpuOf reads a process's CPU clock, as clock_getcpuclockid(3) names it.
// The 10 ms ticks in /proc are too coarse for a process that sleeps.
func cpuOf(pid int) (time.Duration, error) {
	const scheduledTime = 2
	var t unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|scheduledTime), &t)
	return time.Duration(t.Nano()), err
}
