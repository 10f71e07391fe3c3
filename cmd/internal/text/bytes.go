package text

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/thr/thr/spec"
)

// BytesOrLines is the hint for a window such as 1M/s, where bytes were probably meant.
func BytesOrLines(w spec.Window) string {
	count := strings.ReplaceAll(humanize.SI(float64(w.Count), ""), " ", "")
	_, period, _ := strings.Cut(w.String(), "/")
	if period == "1s" {
		period = "s"
	}
	return fmt.Sprintf("write %[1]sB/%[2]s for bytes, or '%[1]s lines/%[2]s'", count, period)
}
