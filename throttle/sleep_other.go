//go:build !linux

package throttle

import (
	"context"
	"time"
)

func sleepPrecisely(ctx context.Context, d time.Duration) error { return sleep(ctx, d) }
