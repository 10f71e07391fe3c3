package feedback

// T holds the constants of learning.
var T = struct {
	Creep, CreepMax, Climb, ClimbMax, Pay, PayMax, ClimbPay, CreepDepth, ClimbDepth, Under, Linear           float64
	Lately, LatelyGain, Grow, RefineShare, ProbeBudget, LeastShare, LeastGaps, LeastCycle, FirstWait         float64
	Rounding, StatedCost, Recent, RecentDepth, FirstDepth, LongBlock, Early, FirstDoubt, EarlyMean           float64
	DoubtUp, DoubtDown, Agree, Confirm, Unconfirm, Carry, Measured, Stray, Signs, Prompt, Usual, Ramp, Ramp2 float64
}{80, 250, 100, 180, 15, 100, 0.3, 1, 2, 0.04, 0.5,
	0.5, 1, 1, 0.25, 30, 0.1, 1, 0.05, 0.1,
	0.9, 1, 30, 0.5, 2, 8, 0.4, 0.2, 0.9,
	0.5, 0.9, 1.08, 0.5, 0.3, 0.5, 20, 100, 2, 0.5, 6, 8, 32}
