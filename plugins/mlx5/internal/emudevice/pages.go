package emudevice

import (
	"bytes"
	"slices"

	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// The firmware borrows pages to start, and one more for so many queues. It keeps
// nothing in them: they are there to make the driver's page allocator work.
const bootPages, initPages, queuesPerPage = 4, 8, 64

// The modifiers of QUERY_PAGES, and of MANAGE_PAGES.
const (
	forBoot, forInit                      = 1, 2
	cannotGivePages, givePages, takePages = 0, 1, 2
)

var pageCount, pagesReturned = field{0x60, 32}, field{0x40, 32}

type pages struct {
	lent []uint64
	// asked is set while the driver has a request to answer.
	asked bool
}

// mark fills each lent page, so that a driver that goes on using one shows.
var mark = bytes.Repeat([]byte{0xa5}, pageBytes)

func (d *device) missingPages() int {
	queues := d.Live(kindQP) + d.Live(kindCQ) + d.Live(kindSRQ)
	return bootPages + initPages + queues/queuesPerPage - len(d.pages.lent)
}

func (d *device) queryPages(c call) error {
	missing := d.missingPages()
	if c.modifier() == forBoot {
		missing -= initPages
	}
	pageCount.set(c.out, uint32(missing))
	return nil
}

func (d *device) initialise(call) error {
	if missing := d.missingPages(); missing > 0 {
		return badState.because(emulated.Violationf("comes before the pages that it needs", "%d are missing", missing))
	}
	return nil
}

// askForPages offers some back with a count below 0.
func (d *device) askForPages() {
	if missing := d.missingPages(); missing != 0 && !d.pages.asked && d.eqFor(pageEvent) != nil {
		d.pages.asked = true
		d.raise(pageEvent, values{eventPages: uint32(missing)})
	}
}

func (d *device) managePages(c call) error {
	defer func() { d.LentPages = len(d.pages.lent) }()
	switch count := int(pageCount.get(c.in)); c.modifier() {
	case cannotGivePages:
		return nil
	case givePages:
		list := addresses(c.in[bare:])
		if count > len(list) {
			return emulated.Malformedf("it lists %d pages of %d", len(list), count)
		}
		return d.borrow(list[:count])
	case takePages:
		return d.giveBack(min(count, len(d.pages.lent), (len(c.out)-bare)/8), c.out)
	}
	return badParameter
}

func (d *device) borrow(list []uint64) error {
	// Without a bound, a guest could keep us looking for duplicates.
	const most = 1 << 14
	if len(list)+len(d.pages.lent) > most {
		return emulated.Violationf("lends far more pages than were asked for", "%d at once", len(list))
	}
	for _, address := range list {
		if address%pageBytes != 0 || slices.Contains(d.pages.lent, address) {
			return emulated.Violationf("lends a page twice, or part of one", "at %#x", address)
		}
		if err := d.Store(address, mark); err != nil {
			return err
		}
		d.pages.lent = append(d.pages.lent, address)
	}
	return nil
}

func (d *device) giveBack(count int, answer []byte) error {
	kept, contents := len(d.pages.lent)-count, make([]byte, pageBytes)
	for i, address := range d.pages.lent[kept:] {
		big.PutUint64(answer[bare+8*i:], address)
		if err := d.Fetch(address, contents); err != nil {
			return err
		}
		if !bytes.Equal(contents, mark) {
			d.Violatef("a lent page was written to", "at %#x", address)
		}
	}
	d.pages.lent = d.pages.lent[:kept]
	pagesReturned.set(answer, uint32(count))
	return nil
}
