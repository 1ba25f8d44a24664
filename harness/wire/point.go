package wire

// Never is a count of successes that no op reaches. A shortage with it only traces.
const Never = 1 << 30
