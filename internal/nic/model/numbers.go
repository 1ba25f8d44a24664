package model

// Numbers hands out First, First+Step and so on, below Limit.
type Numbers struct {
	First, Step, Limit uint32
	// Cyclic goes on after the last number taken, and not from the lowest free one.
	Cyclic bool

	used map[uint32]bool
	// next is the position at which to start looking.
	next uint32
}

// Take returns a free number, if there is one.
func (n *Numbers) Take() (number uint32, ok bool) {
	count := (max(n.Limit, n.First) - n.First + n.Step - 1) / n.Step
	if len(n.used) >= int(count) {
		return 0, false
	}
	if n.used == nil {
		n.used = map[uint32]bool{}
	}
	for {
		number, n.next = n.First+n.next%count*n.Step, n.next%count+1
		if !n.used[number] {
			n.used[number] = true
			return number, true
		}
	}
}

// Free takes a number back.
func (n *Numbers) Free(number uint32) {
	delete(n.used, number)
	if !n.Cyclic {
		n.next = min(n.next, (number-n.First)/n.Step)
	}
}

// InUse counts the numbers that are out.
func (n *Numbers) InUse() int { return len(n.used) }
