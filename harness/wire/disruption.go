package wire

import "strings"

// Name is as options and reports have it, such as "function-reset".
func (k Disruption_Kind) Name() string {
	return strings.ReplaceAll(strings.ToLower(k.String()), "_", "-")
}

// LosesDevice reports whether the RDMA device goes, with all its objects, and another comes in its place.
func (k Disruption_Kind) LosesDevice() bool {
	return k >= Disruption_FUNCTION_RESET && k <= Disruption_UNLOAD ||
		k == Disruption_NETDEV_DELETION || k == Disruption_NAMESPACE_DELETION
}

// Spoils reports whether a connection or a verb may rightly fail under it, whoever's that is.
func (k Disruption_Kind) Spoils() bool {
	return k.LosesDevice() || k == Disruption_COMMAND_TIMEOUT ||
		k >= Disruption_CARRIER_LOSS && k <= Disruption_MTU_CHANGE && k != Disruption_ADDRESS_CHURN
}

// IsOwnReset reports whether it is a reset that starts in the device, and so can strike at a command.
func (k Disruption_Kind) IsOwnReset() bool {
	return k == Disruption_FATAL_ERROR || k == Disruption_FIRMWARE_RESET || k == Disruption_GLOBAL_RESET
}
