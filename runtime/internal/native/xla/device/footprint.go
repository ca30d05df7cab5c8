package device

// RehearsedBytes is the most that the dry runs so far would have taken on one device. It waits for
// their programs, since only the compiler knows how much scratch space they need.
func (s *Session) RehearsedBytes() int64 {
	var scratch int64
	for _, p := range s.programs {
		if <-p.ready; p.err == nil {
			scratch = max(scratch, p.executable.OnDeviceMemoryUsageStats.Temporary)
		}
	}
	return max(s.rehearsed, s.live) + scratch
}
