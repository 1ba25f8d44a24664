package main

import (
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

// alteredCredits has a field for each of three methods, which starts as the embedded account's own.
type alteredCredits struct {
	nic.Credits
	room   func(nic.Next) int64
	credit func(nic.Grant)
	code   func(receives int, shared bool) uint32
}

func (a *alteredCredits) Room(next nic.Next) int64              { return a.room(next) }
func (a *alteredCredits) Credit(grant nic.Grant)                { a.credit(grant) }
func (a *alteredCredits) Code(receives int, shared bool) uint32 { return a.code(receives, shared) }

// inEachAccount alters each new account of type T, and leaves the others correct.
func inEachAccount[T nic.Credits](alter func(qp *model.QP, correct T, altered *alteredCredits)) func(*model.Machine) {
	return func(m *model.Machine) {
		newCredits := m.NewCredits
		m.NewCredits = func(qp *model.QP) nic.Credits {
			account := newCredits(qp)
			altered := &alteredCredits{account, account.Room, account.Credit, account.Code}
			if correct, ok := account.(T); ok {
				alter(qp, correct, altered)
			}
			return altered
		}
	}
}
