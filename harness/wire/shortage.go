package wire

// Never is a count of successes that no op reaches. A [Shortage] with it only traces.
const Never = 1 << 30

// CgroupEnv names the variable that gives a plugin the folder of its own cgroup,
// where it sets rdma.max for a [Shortage] of objects.
const CgroupEnv = "RDMACHECK_CGROUP"
