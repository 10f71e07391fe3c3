package simulation

import "github.com/thr/thr/spec"

func atOnce(w *spec.Window) bool { return w.Period == 0 }
