package rig

import (
	"syscall"
	"time"
)

// CPUTime returns what this process has used, which a busy machine distorts less than the clock.
func CPUTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
