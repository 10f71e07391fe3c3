package feedback

// T holds the constants of learning.
var T = struct {
	Creep, CreepGrowth, CreepMax, Climb, ClimbGrowth, ClimbMax, CostShare, ClimbTime, Under, Linear           float64
	ProbeBudget, ProbeShare, RefineShare, FirstWait, LeastGaps, Stray, Recent, Agree, StatedCost, Ramp, Ramp2 float64
}{40, 2.5, 250, 60, 1.5, 150, 0.5, 0.5, 0.04, 0.5,
	50, 1, 0.25, 0.25, 1, 100, 30, 1.08, 0.3, 8, 32}
