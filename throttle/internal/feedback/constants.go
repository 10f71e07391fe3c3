package feedback

// The constants of learning. They were fitted together, by a random search over
// seeded grids like that of cmd/thrbench/servers. Run that on several seeds
// before and after changing one.

// The shape of the pace. Lengths are in requests.
const (
	// under is how far below the estimate the creep starts.
	under = 0.023
	// The creep lasts from leastCreep to mostCreep as the estimate grows sure, and
	// from leastPay to mostPay longer for each request that the last block cost.
	leastCreep, mostCreep = 24.0, 1400.0
	leastPay, mostPay     = 9.0, 250.0
	// While a limit that has fallen is expected back, the creep is this much shorter.
	// It then pays at most mostWatchPay for each request of the cost.
	watchCreep, watchPay, mostWatchPay = 100.0, 0.1, 4.0
	// The climb gains a tenth in leastClimb. All but steady of that gain is
	// cubic, so that an estimate that is far too low is soon left behind.
	leastClimb, steady = 80.0, 0.92
	// Neither is shorter than so many times what the server remembers.
	creepDepths, climbDepths = 1.5, 3.6
	// After a slow start, the pace rises from this share, for so many seconds.
	riseFrom, riseTime = 0.84, 1.2
	// brake is how many turns a refusal takes away.
	brake = 1.6
)

// The waits between probes.
const (
	// A wait is at most probeBudget/n of a cycle that passed n requests, or leastWaitShare of it.
	probeBudget, leastWaitShare = 160.0, 0.1
	// firstWaitShare of the cycle is the least wait before a rate is known.
	firstWaitShare = 0.06
	// refineShare is the step by which a block that came before is probed for its end.
	refineShare = 0.25
)

// The estimate.
const (
	// A first estimate is this share of the last second's passes. A server that
	// states its waits is mostly a window, which that count measures exactly.
	firstShare, firstStatedShare = 0.9, 0.985
	// firstDepth is the most seconds that a server is first taken to remember.
	firstDepth = 3.0
	// After a stated wait, the estimate is lowered to statedShare, and each
	// request that the wait lost costs statedCost.
	statedShare, statedCost = 0.99, 2.8
	// A block is early within this share of the creep, and a cycle is tiny
	// within this share of what the server remembers.
	earlyShare, tinyShare = 0.38, 0.2
	// An estimate from under fewPasses is raised by up to mostSoftening times.
	fewPasses, mostSoftening = 8, 6
	// pooledShare discounts the old estimate where it fills in for a short cycle.
	pooledShare = 0.46
	// Doubt moves by doubtGain towards 1 when a guess proves wrong, and otherwise fades.
	doubtGain, doubtFade = 0.39, 0.975
	// Estimates within a ratio of agreement move sureness by sureGain towards 1.
	agreement, sureGain = 1.11, 0.6
	// An estimate below this share of a sure one means that the limit has fallen.
	fallen = 0.79
	// A cycle that reached overshoot times its mean shows that the server remembers longer.
	overshoot = 1.26
	// A lone refusal may be a stray after strayAfter passes. Within strayShare of the creep, it is one.
	strayAfter, strayShare = 230.0, 0.6
)

// The number in flight.
const (
	// A first block is mild if it refused one request and at most this share of
	// its crowd, and sudden if fewer than so many crowds had passed.
	mildShare, suddenCrowds = 0.2, 1.6
	// A crowd has seldom passed if it has done so fewer times than this.
	seldom = 16
	// A trial fails promptly within promptRounds of its places, and succeeds after trialRounds.
	promptRounds, trialRounds = 1.6, 4
	// After one failure, a refusal within lateRounds is another.
	lateRounds = 3
	// longestTrialGap is the most requests between trials.
	longestTrialGap = 290
)
