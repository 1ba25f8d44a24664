package ops

import "time"

const (
	// AmpleAckTimeout is 1.07 s for each try, so that a slow target loses no connection.
	AmpleAckTimeout = 18
	// RNRForever is the retry count that never gives up on a receiver that is not ready.
	RNRForever = 7
	// PSNs is how many packet sequence numbers there are.
	PSNs = 1 << 24
	// DCAAgeingTime is how long a driver waits before it releases an idle buffer (DCA-16).
	DCAAgeingTime = time.Second
)
