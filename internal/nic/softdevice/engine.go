package softdevice

import (
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/sim"
)

// An Engine runs the software NIC in real time for an emulated device, which uses its parts only inside Do.
// It is the [Owner] of its [Device].
type Engine struct {
	*Device
	Clock *sim.Paced
	NIC   *nic.NIC
	// Settings are to be applied when the driver next starts the device.
	Settings *wire.DeviceSettings
	// Arriving is the packet that the NIC is taking from the link, and otherwise nil.
	Arriving *wire.Packet

	fixed, switchable []string
	mutex             sync.Mutex
	timer             *time.Timer
}

// NewEngine returns an idle engine for a device with these features, some of which it can hide.
// It supplies the NIC's clock and link.
func NewEngine(config nic.Config, fixed, switchable []string) *Engine {
	e := &Engine{Clock: sim.NewPaced(), fixed: fixed, switchable: switchable}
	link := &nic.Link{Clock: e.Clock}
	config.Clock, config.Transmit = e.Clock, link.Send
	// Retries at the shortest timer would leave the device no time for the driver's commands.
	config.RNRBackoff = 10 * time.Millisecond
	e.NIC = nic.New(config)
	link.Deliver, e.Device = e.deliver, New(link, slices.Concat(fixed, switchable))
	e.canDelay = true
	return e
}

func (e *Engine) deliver(packet *wire.Packet) {
	e.Arriving = packet
	e.NIC.Deliver(packet)
	e.Arriving = nil
}

// Do runs work alone, and then the start of what that has set going. A short
// message has thus arrived by the time that its doorbell has been served.
func (e *Engine) Do(work func()) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.Clock.CatchUp()
	work()
	switch wait, again := e.Clock.CatchUp(); {
	case !again:
	case e.timer == nil:
		e.timer = time.AfterFunc(wait, func() { e.Do(func() {}) })
	default:
		e.timer.Reset(wait)
	}
}

// WithDevice is Do for the device service.
func (e *Engine) WithDevice(use func(*Device)) error {
	e.Do(func() { use(e.Device) })
	return nil
}

// Reconfigure keeps the objects, since a real driver has some of its own.
func (e *Engine) Reconfigure(settings *wire.DeviceSettings) error {
	isOff := func(feature string) bool { return slices.Contains(settings.GetWithout(), feature) }
	if i := slices.IndexFunc(e.fixed, isOff); i >= 0 {
		return status.Errorf(codes.Unimplemented, "this device cannot switch %s off", e.fixed[i])
	}
	return e.WithDevice(func(d *Device) {
		e.Settings, d.Capabilities = settings, slices.DeleteFunc(slices.Concat(e.fixed, e.switchable), isOff)
		d.commands, d.flights = log[*wire.Command]{}, flightLog{}
		d.Refuse(nil)
		d.Impair(nil)
		d.endAll()
	})
}
