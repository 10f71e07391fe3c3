package batch

import (
	"runtime"
	"runtime/debug"
)

// heapGoal is the heap that a batch may fill before it collects more often.
const heapGoal = 64 << 20

// PaceCollector sets the garbage collector's pace anew after each collection. A
// queue lives long, so collecting a small heap wastes time, and letting a large one
// double wastes memory. A memory limit would instead stall a run that outgrows it.
func PaceCollector() { pace(100) }

// pace finds the live heap from the goal that percent gave. Importing
// runtime/metrics for it would slow the start of every thr wait.
func pace(percent int) {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	live := max(float64(stats.NextGC)*100/float64(100+percent), 1)
	percent = int(min(max(100*heapGoal/live-100, 30), 400))
	debug.SetGCPercent(percent)
	runtime.AddCleanup(new([64]byte), pace, percent)
}
