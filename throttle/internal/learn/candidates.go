package learn

import (
	"math"
	"slices"
	"sync"
)

// A fit is a rule, and how likely it is.
type fit struct {
	rule
	// other is a second window that explains the rest of the refusals, unless its count is zero.
	other rule
	// odds is a logarithm.
	odds float64
	// explained counts the latest refusals that it explains with one count.
	explained int
}

// candidate returns a rule whose count is still to be found.
func candidate(k kind, period int64, odds float64) fit {
	return fit{rule: rule{kind: k, period: period}, odds: math.Log(odds)}
}

// oddsOfPeriod returns a logarithm. A period that is longer by the factor growth is half as likely.
func oddsOfPeriod(period int64) float64 {
	return -math.Ln2 * math.Log(seconds(max(period, second/10))) / math.Log(growth)
}

// roundWindows returns every kind of window for each round period.
var roundWindows = sync.OnceValue(func() (all []fit) {
	for _, period := range roundPeriods {
		all = append(all, candidate(sliding, period, 1))
		for k := opening; k <= anchored; k++ {
			all = append(all, candidate(k, period, unusual))
		}
		// A window on the clock seems to begin early by the time that a request takes to arrive.
		for k := fixed; k < anchored; k++ {
			f := candidate(k, period, unusual*unusual)
			for f.mark = -2 * f.leeway(); f.mark > -8*jitter; f.mark -= 2 * f.leeway() {
				all = append(all, f)
			}
		}
	}
	return all
})

// roundRates returns the rates that people choose, as windows.
func roundRates() (rates []rule) {
	for _, period := range []int64{second, minute, hour, day} {
		for _, count := range roundCounts {
			for ; count <= 1000; count *= 10 {
				rates = append(rates, rule{count: count, period: period})
			}
		}
	}
	return rates
}

// candidates returns the rules that are always tried: the round ones, and then a grid of other periods.
var candidates = sync.OnceValue(func() []fit {
	all := append(slices.Clone(roundWindows()), candidate(atOnce, second, 1))
	for _, w := range roundRates() {
		all = append(all, candidate(bucket, w.period/w.count, unusual), candidate(even, w.period/w.count, unusual*unusual))
	}
	for period := second / 1000; period < day; period += period / enough {
		all = append(all, candidate(bucket, period, 1.0/enough), candidate(even, period, unusual/enough))
		if period > second {
			all = append(all, candidate(sliding, period, 1.0/enough), candidate(opening, period, unusual/enough))
		}
	}
	return all
})

// roundest returns the number from least to most that people would most likely choose.
func roundest(least, most int64) int64 {
	for unit := int64(1e9); unit > 1; unit /= 10 {
		for _, step := range []int64{unit, unit / 2} {
			if n := (least + step - 1) / step * step; n <= most {
				return n
			}
		}
	}
	return least
}
