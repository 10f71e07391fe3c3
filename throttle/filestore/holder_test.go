package filestore

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/throttle"
)

func TestASweepLeavesTheLockOfAGrantOnItsWay(t *testing.T) {
	s := New(t.TempDir())
	require.True(t, limiter(t, s.dir, "a", "1/1s", throttle.Options{}).Allow())
	locks := holders(s.folderOf("a"))
	lock, err := locks.Lock(7)
	require.NoError(t, err)
	s.sweep(time.Now().Add(time.Minute))
	assert.NoFileExists(t, s.folderOf("a")+"/"+rootName, "the budget had expired")
	assert.True(t, locks.Locked(7))
	lock.Unlock()
	assert.False(t, locks.Locked(7))
}
