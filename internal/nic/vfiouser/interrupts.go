package vfiouser

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"
)

// The kinds of interrupt are INTx, MSI and MSI-X. QEMU warns of a fourth, for errors, that has no vector.
const msix, irqKinds = 2, 3

// The flags of struct vfio_irq_set.
const noData, eventfdData, triggerAction = 1 << 0, 1 << 2, 1 << 5

type irqSet struct{ Size, Flags, Index, Start, Count uint32 }

// triggers has the eventfd of each vector that has one.
type triggers struct {
	mutex    sync.Mutex
	eventfds map[uint32]int
}

func (t *triggers) signal(_ uint64, vector uint32) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if eventfd, has := t.eventfds[vector]; has {
		_, _ = unix.Write(eventfd, []byte{0: 1, 7: 0}) // One that is full has an interrupt waiting.
	}
}

func (t *triggers) has(vector uint32) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	_, has := t.eventfds[vector]
	return has
}

// replace takes -1 for none.
func (t *triggers) replace(vector uint32, eventfd int) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if old, has := t.eventfds[vector]; has {
		_ = unix.Close(old)
		delete(t.eventfds, vector)
	}
	if eventfd >= 0 {
		t.eventfds[vector] = eventfd
	}
}

func (s *Server) vectors(kind uint32) uint32 {
	if kind == msix {
		return uint32(s.layout.MSIX.Vectors)
	}
	return 0
}

func (s *Server) describeIRQs(request inquiry) ([]byte, error) {
	const size, takesEventfds = 16, 1
	if request.Index >= irqKinds {
		return nil, unix.EINVAL
	}
	return appendWords(nil, size, takesEventfds, request.Index, s.vectors(request.Index)), nil
}

// setIRQs has no masking: the client keeps the MSI-X table, and holds back what the guest has masked.
func (s *Server) setIRQs(set irqSet) ([]byte, error) {
	vectors := s.vectors(set.Index)
	switch {
	case set.Index >= irqKinds || set.Start > vectors || set.Count > vectors-set.Start:
		return nil, unix.EINVAL
	case set.Flags == noData|triggerAction && set.Count == 0:
		s.dropTriggers(0, vectors)
	case set.Flags != eventfdData|triggerAction:
		return nil, unix.ENOTSUP
	case s.socket.Files() == 0:
		s.dropTriggers(set.Start, set.Count)
	case s.socket.Files() != int(set.Count):
		return nil, unix.EINVAL
	default:
		return nil, s.socket.TakeFiles(int(set.Count), func(i, descriptor int) error {
			return s.addTrigger(set.Start+uint32(i), descriptor)
		})
	}
	return nil, nil
}

func (s *Server) addTrigger(vector uint32, descriptor int) error {
	eventfd, err := unix.FcntlInt(uintptr(descriptor), unix.F_DUPFD_CLOEXEC, 0)
	if err = errors.Join(err, unix.SetNonblock(descriptor, true)); err != nil {
		return fmt.Errorf("keep the eventfd of vector %d: %w", vector, err)
	}
	s.triggers.replace(vector, eventfd)
	s.function.Route(int(vector), true)
	return nil
}

// dropTriggers masks each vector first, so that its next interrupt stays pending.
func (s *Server) dropTriggers(start, count uint32) {
	for vector := start; vector < start+count; vector++ {
		s.function.Route(int(vector), false)
		s.triggers.replace(vector, -1)
	}
}

// routeAll follows a reset, which masks all vectors. A client need not send its eventfds again.
func (s *Server) routeAll() {
	for vector := range s.vectors(msix) {
		s.function.Route(int(vector), s.triggers.has(vector))
	}
}
