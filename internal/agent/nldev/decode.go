package nldev

import (
	"github.com/mdlayher/netlink"
)

// An entry is a device, or one row of a summary or of a dump.
type entry struct {
	name  string
	count int64
	// module is empty for an object that a process owns.
	module      string
	attachedQPs uint32
	// thread made the object, and is 0 once it has ended.
	thread uint32
	// pd and context are the object's own number, or its parent's.
	pd, context *uint32
	// index and capabilities are a device's.
	index        uint32
	capabilities uint64
}

func decodeDevice(data []byte) (entry, error) {
	message, err := netlink.NewAttributeDecoder(data)
	if err != nil {
		return entry{}, err
	}
	device := decodeEntry(message)
	return device, message.Err()
}

func decodeTable(data []byte, table uint16) (entries []entry, err error) {
	message, err := netlink.NewAttributeDecoder(data)
	if err != nil {
		return nil, err
	}
	for message.Next() {
		if message.Type() == table {
			eachRow(message, func(row *netlink.AttributeDecoder) { entries = append(entries, decodeEntry(row)) })
		}
	}
	return entries, message.Err()
}

func eachRow(table *netlink.AttributeDecoder, visit func(*netlink.AttributeDecoder)) {
	table.Nested(func(rows *netlink.AttributeDecoder) error {
		for rows.Next() {
			rows.Nested(func(row *netlink.AttributeDecoder) error {
				visit(row)
				return nil
			})
		}
		return nil
	})
}

func decodeEntry(row *netlink.AttributeDecoder) (e entry) {
	for row.Next() {
		switch row.Type() {
		case attrDevIndex:
			e.index = row.Uint32()
		case attrCapabilities:
			e.capabilities = row.Uint64()
		case attrDevName, attrSummaryName:
			e.name = row.String()
		case attrSummaryCount:
			e.count = int64(row.Uint64())
		case attrKernelName:
			e.module = row.String()
		case attrThread:
			e.thread = row.Uint32()
		case attrPD:
			e.pd = new(row.Uint32())
		case attrContext:
			e.context = new(row.Uint32())
		case attrQPs:
			eachRow(row, func(run *netlink.AttributeDecoder) { e.attachedQPs += decodeQPRun(run) })
		}
	}
	return e
}

// decodeQPRun counts one QP, or a range of consecutive numbers.
func decodeQPRun(run *netlink.AttributeDecoder) uint32 {
	var first, last uint32
	for run.Next() {
		switch run.Type() {
		case attrQPNumber:
			return 1
		case attrMinRange:
			first = run.Uint32()
		case attrMaxRange:
			last = run.Uint32()
		}
	}
	if first == 0 {
		return 0
	}
	return last - first + 1
}
