//go:build !linux

package throttle

import (
	"context"
	"time"
)

func sleepPrecisely(ctx context.Context, d time.Duration) { sleep(ctx, d) }
