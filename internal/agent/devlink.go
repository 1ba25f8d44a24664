package agent

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// recoverAlways ends the grace periods of a PCI function's health reporters. Within one, the kernel takes a second
// error for a lasting one, and leaves the device as it is. It also drops their dumps, since none is taken while
// an earlier one is kept.
func recoverAlways(function string) error {
	family, err := netlink.GenlFamilyGet(unix.DEVLINK_GENL_NAME)
	if errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return err
	}
	ask := func(command uint8, flags int, attributes ...*nl.RtAttr) ([][]byte, error) {
		request := nl.NewNetlinkRequest(int(family.ID), flags)
		request.AddData(&nl.Genlmsg{Command: command, Version: unix.DEVLINK_GENL_VERSION})
		request.AddData(nl.NewRtAttr(unix.DEVLINK_ATTR_BUS_NAME, nl.ZeroTerminated("pci")))
		request.AddData(nl.NewRtAttr(unix.DEVLINK_ATTR_DEV_NAME, nl.ZeroTerminated(function)))
		for _, attribute := range attributes {
			request.AddData(attribute)
		}
		return request.Execute(unix.NETLINK_GENERIC, 0)
	}
	reporters, err := ask(unix.DEVLINK_CMD_HEALTH_REPORTER_GET, unix.NLM_F_DUMP)
	for _, message := range reporters {
		outer := attributesIn(message[nl.SizeofGenlmsg:])
		reporter := attributesIn(outer[unix.DEVLINK_ATTR_HEALTH_REPORTER])
		name := nl.NewRtAttr(unix.DEVLINK_ATTR_HEALTH_REPORTER_NAME, reporter[unix.DEVLINK_ATTR_HEALTH_REPORTER_NAME])
		if reporter[unix.DEVLINK_ATTR_HEALTH_REPORTER_DUMP_TS] != nil && outer[unix.DEVLINK_ATTR_PORT_INDEX] == nil {
			_, refused := ask(unix.DEVLINK_CMD_HEALTH_REPORTER_DUMP_CLEAR, unix.NLM_F_ACK, name)
			err = errors.Join(err, refused)
		}
		grace := reporter[unix.DEVLINK_ATTR_HEALTH_REPORTER_GRACEFUL_PERIOD]
		if len(grace) == 0 || nl.NativeEndian().Uint64(grace) == 0 || outer[unix.DEVLINK_ATTR_PORT_INDEX] != nil {
			continue
		}
		_, refused := ask(unix.DEVLINK_CMD_HEALTH_REPORTER_SET, unix.NLM_F_ACK, name,
			nl.NewRtAttr(unix.DEVLINK_ATTR_HEALTH_REPORTER_GRACEFUL_PERIOD, nl.Uint64Attr(0)))
		err = errors.Join(err, refused)
	}
	if err != nil && !errors.Is(err, syscall.ENODEV) {
		return fmt.Errorf("end the grace periods of %s: %w", function, err)
	}
	return nil
}

func attributesIn(data []byte) map[uint16][]byte {
	attributes, _ := nl.ParseRouteAttr(data) // They are the kernel's.
	byType := map[uint16][]byte{}
	for _, attribute := range attributes {
		byType[attribute.Attr.Type&nl.NLA_TYPE_MASK] = attribute.Value
	}
	return byType
}
