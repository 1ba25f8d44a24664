package sim

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func never() bool { return false }

func TestThreadsAndCallbacksRunInTheOrderOfTheirTimes(t *testing.T) {
	g, w := NewWithT(t), &World{}
	var history []string
	at := func(what string) { history = append(history, what+w.Now().String()) }
	w.After(2*time.Hour, func() { at("callback ") })
	for _, name := range []string{"a ", "b "} {
		w.Go(func() {
			w.Sleep(time.Hour)
			at(name)
			w.Sleep(2 * time.Hour)
			at(name)
		})
	}
	g.Expect(w.Run(150*time.Minute, never)).To(BeFalse())
	g.Expect(history).To(Equal([]string{"a 1h0m0s", "b 1h0m0s", "callback 2h0m0s"}))
	g.Expect(w.Now()).To(Equal(150 * time.Minute))
}

func TestAWaitEndsAtItsSignalAndNotAgainAtItsTimeout(t *testing.T) {
	g, w := NewWithT(t), &World{}
	var signal Signal
	var ready bool
	var ends []time.Duration
	thread := w.Go(func() {
		g.Expect(w.Await(&signal, 10, func() bool { return ready })).To(BeTrue())
		ends = append(ends, w.Now())
		g.Expect(w.Await(&signal, 100, never)).To(BeFalse())
		ends = append(ends, w.Now())
	})
	w.After(3, signal.Broadcast)
	w.After(5, func() { ready = true; signal.Broadcast(); signal.Broadcast() })
	g.Expect(w.Run(time.Second, thread.Ended)).To(BeTrue())
	g.Expect(ends).To(Equal([]time.Duration{5, 105}))
}

func TestAKilledThreadUnwindsAndRunsNoMore(t *testing.T) {
	g, w := NewWithT(t), &World{}
	var unwound, resumed bool
	thread := w.Go(func() {
		defer func() { unwound = true }()
		w.Sleep(time.Minute)
		resumed = true
	})
	w.Run(time.Second, never)
	thread.Kill()
	w.Run(time.Hour, never)
	g.Expect([]bool{thread.Ended(), unwound, resumed}).To(Equal([]bool{true, true, false}))
}

func TestAnAlarmRingsOnceAtItsLastSetting(t *testing.T) {
	for name, test := range map[string]struct {
		second func(*Alarm)
		rings  []time.Duration
	}{
		"pushed back":    {func(a *Alarm) { a.Set(20) }, []time.Duration{25}},
		"brought nearer": {func(a *Alarm) { a.Set(1) }, []time.Duration{6}},
		"stopped":        {(*Alarm).Stop, nil},
	} {
		w, rings := &World{}, []time.Duration(nil)
		alarm := &Alarm{Clock: w, Ring: func() { rings = append(rings, w.Now()) }}
		alarm.Set(10)
		w.After(5, func() { test.second(alarm) })
		w.Run(time.Second, never)
		NewWithT(t).Expect(rings).To(Equal(test.rings), name)
	}
}

func TestAPacedClockKeepsSpacingAndNeitherRunsFarAheadNorForEver(t *testing.T) {
	g, clock := NewWithT(t), NewPaced()
	var times []time.Duration
	for _, delay := range []time.Duration{time.Hour, 7, 5} {
		clock.After(delay, func() { times = append(times, clock.Now()) })
	}
	wait, again := clock.CatchUp()
	g.Expect(times).To(Equal([]time.Duration{5, 7}))
	g.Expect(again && wait > time.Minute).To(BeTrue())

	var spin func()
	spin = func() { clock.After(0, spin) }
	spin()
	wait, again = clock.CatchUp()
	g.Expect(again && wait == 0).To(BeTrue())
}
