package feedback

import "slices"

const (
	maxFlights = 4096
	// arrivalTime is how long a request is given to reach the server's count.
	arrivalTime = 2 * second
	// answerTime is the least that an answer is waited for.
	answerTime = 30 * second
)

// A flight is a request that the server's latest figures may not show yet.
type flight struct {
	at     int64 // when it was granted
	number int64
	route  int64
	// crowd is how many requests were running with it, itself included.
	crowd int64
	stage stage
}

type stage int64

const (
	awaited    stage = iota // its caller will report the answer
	unreported              // its caller may not
	foreign                 // another scope's, which only has to obey this one
	answered                // but still running, and so holding a place
)

// flights are in the order of their grants.
type flights []flight

// count returns how many flights from since on are at one of the stages.
func (fs flights) count(since int64, stages ...stage) (n int64) {
	for i := len(fs) - 1; i >= 0 && fs[i].at >= since; i-- {
		if slices.Contains(stages, fs[i].stage) {
			n++
		}
	}
	return n
}

// justAfter counts the flights that set out so soon after f that they may have arrived first.
func (fs flights) justAfter(f flight) (n int64) {
	for _, other := range fs {
		if other.number > f.number && other.at <= f.at+millisecond {
			n++
		}
	}
	return n
}

// leave takes a request that did not pass out of the crowds of those that set out after it.
func (fs flights) leave(f flight) {
	for i := range fs {
		if other := &fs[i]; other.number > f.number {
			other.crowd = max(other.crowd-1, 1)
		}
	}
}

// find returns the index of the flight that an answer belongs to, or -1.
func (fs flights) find(granted, route int64) int {
	if granted == 0 {
		for i, f := range slices.Backward(fs) {
			if f.stage == unreported {
				return i
			}
		}
		return -1
	}
	return slices.IndexFunc(fs, func(f flight) bool { return f.at == granted && f.stage <= unreported && f.route == route })
}

func (fs *flights) add(f flight) {
	i := len(*fs)
	for i > 0 && (*fs)[i-1].at > f.at {
		i--
	}
	*fs = slices.Insert(*fs, i, f)
}

func (fs *flights) remove(granted int64, stage stage) bool {
	i := slices.IndexFunc(*fs, func(f flight) bool { return f.at == granted && f.stage == stage })
	if i >= 0 {
		*fs = slices.Delete(*fs, i, i+1)
	}
	return i >= 0
}

// dropBefore forgets the flights that set out before a time.
func (fs *flights) dropBefore(at int64) {
	n := max(len(*fs)-maxFlights, 0)
	for n < len(*fs) && (*fs)[n].at < at {
		n++
	}
	*fs = slices.Delete(*fs, 0, n)
}
