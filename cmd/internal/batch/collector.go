package batch

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// heapGoal is the heap that a batch may fill before it collects more often.
const heapGoal = 64 << 20

// PaceCollector sets the garbage collector's pace anew after each collection. A
// queue lives long, so collecting a small heap wastes time, and letting a large one
// double wastes memory. A memory limit would instead stall a run that outgrows it.
func PaceCollector() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	room := 100*heapGoal/max(int64(live[0].Value.Uint64()), 1) - 100 //nolint:gosec // no heap is that large
	debug.SetGCPercent(int(min(max(room, 30), 400)))
	runtime.AddCleanup(new([64]byte), func(struct{}) { PaceCollector() }, struct{}{})
}
