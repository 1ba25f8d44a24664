package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/ops/noise"
	"github.com/rdmacheck/rdmacheck/internal/ops/roce"
)

// A softWire is the far end of a software driver's interface. It keeps the frames for the scripted peer, and sends
// the driver its own back, with noise.
type softWire struct {
	socket *os.File
	// header starts each frame to the driver.
	header []byte

	mutex sync.Mutex
	// noise is nil unless the driver's packets to itself come this way.
	noise *noise.Source
	inbox []*agentpb.Frame
	// arrived has room for one signal.
	arrived chan struct{}
	// carried has the last of the frames that were sent back.
	carried      []*agentpb.Frame
	carriedBytes int
}

// farMAC is not the far interface's own, so that the kernel's IP leaves the frames alone.
var farMAC = net.HardwareAddr{2, 0, 0, 0, 0, 2}

const ethernetBytes = 14

func (a *agent) useWire(link netlink.Link, d *wire.Disruption) (restorer, error) {
	// A delay has to outlast the driver's work on the next packets.
	source := noise.New(d, 3*time.Millisecond)
	if restore := a.restorers[d.GetKind()]; restore != nil && a.wire.noise != nil {
		a.wire.mutex.Lock()
		defer a.wire.mutex.Unlock()
		source.Strikes, a.wire.noise = a.wire.noise.Strikes, source
		return restore, nil
	}
	w, err := openWire(link)
	if err != nil {
		return nil, err
	}
	a.wire = w
	neighbours, undo := []string{agentpb.PeerAddress, agentpb.PeerAddress6}, func() error { return nil }
	if d.GetKind() == wire.Disruption_SCRIPTED_PEER {
		address, _ := netlink.ParseAddr(agentpb.GuestAddress6 + "/64")
		address.Flags = unix.IFA_F_NODAD
		err, undo = netlink.AddrAdd(link, address), func() error { return netlink.AddrDel(link, address) }
	} else {
		w.noise, neighbours = source, []string{agentpb.GuestAddress}
		err, undo = sendToSelfOverWire(link, true), func() error { return sendToSelfOverWire(link, false) }
	}
	for _, address := range neighbours {
		err = errors.Join(err, netlink.NeighSet(&netlink.Neigh{LinkIndex: link.Attrs().Index, IP: net.ParseIP(address),
			HardwareAddr: farMAC, State: netlink.NUD_PERMANENT}))
	}
	go w.receive(w.noise != nil)
	return func() (*agentpb.Recovery, error) {
		err := errors.Join(undo(), w.socket.Close())
		w.mutex.Lock()
		defer w.mutex.Unlock()
		recovery := &agentpb.Recovery{Frames: w.carried}
		if w.noise != nil {
			recovery.Strikes = w.noise.Strikes
		}
		return recovery, err
	}, err
}

// sendToSelfOverWire moves the local route of the guest's address to the loopback interface. A driver looks only at
// the routes of its own, and so takes the address for a neighbour's.
func sendToSelfOverWire(link netlink.Link, on bool) error {
	own := guestAddress().IP
	route := &netlink.Route{LinkIndex: link.Attrs().Index, Dst: netlink.NewIPNet(own), Src: own,
		Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST, Protocol: unix.RTPROT_KERNEL}
	if on {
		const loopback = 1
		route.LinkIndex = loopback
	}
	return errors.Join(write("/proc/sys/net/ipv4/conf/"+softInterface+"/accept_local", "1"),
		netlink.RouteReplace(route))
}

func openWire(link netlink.Link) (*softWire, error) {
	// A read's response comes all at once.
	const room, allProtocols = 32 << 20, unix.ETH_P_ALL << 8
	far, err := netlink.LinkByName(farInterface)
	if err != nil {
		return nil, err
	}
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open a packet socket: %w", err)
	}
	w := &softWire{socket: os.NewFile(uintptr(fd), "wire"), header: slices.Concat(link.Attrs().HardwareAddr, farMAC),
		arrived: make(chan struct{}, 1)}
	return w, errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, room),
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: allProtocols, Ifindex: far.Attrs().Index}))
}

var started = time.Now()

func frameOf(datagram []byte) *agentpb.Frame {
	return &agentpb.Frame{Datagram: datagram, Ns: int64(time.Since(started))}
}

func (w *softWire) receive(sendsBack bool) {
	own, buffer := netip.MustParseAddr(agentpb.GuestAddress), make([]byte, 1<<14)
	for {
		n, err := w.socket.Read(buffer)
		if errors.Is(err, os.ErrClosed) {
			return
		} else if err != nil || n < ethernetBytes {
			continue // It tells once that its interface has gone down.
		}
		frame := frameOf(slices.Clone(buffer[ethernetBytes:n]))
		switch to := roce.Destination(frame.GetDatagram()); {
		case to == own && sendsBack:
			w.sendBack(frame)
		case to.IsValid() && !to.IsMulticast() && !sendsBack:
			w.keep(frame)
		}
	}
}

func (w *softWire) keep(frame *agentpb.Frame) {
	const most = 1 << 12
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if len(w.inbox) < most {
		w.inbox = append(w.inbox, frame)
	}
	select {
	case w.arrived <- struct{}{}:
	default:
	}
}

func (w *softWire) sendBack(frame *agentpb.Frame) {
	const capturedBytes = 2 << 20
	datagram, copies := frame.GetDatagram(), []time.Duration{0}
	w.mutex.Lock()
	if packet, err := roce.Decode(datagram); err == nil {
		copies = w.noise.Fate(packet)
	}
	w.carried, w.carriedBytes = append(w.carried, frame), w.carriedBytes+len(datagram)
	for ; w.carriedBytes > capturedBytes; w.carried = w.carried[1:] {
		w.carriedBytes -= len(w.carried[0].GetDatagram())
	}
	w.mutex.Unlock()
	// One that cannot be sent is lost, as on any link that is down.
	for _, late := range copies {
		if late == 0 {
			_ = w.send(datagram)
		} else {
			time.AfterFunc(late, func() { _ = w.send(datagram) })
		}
	}
}

func (w *softWire) send(datagram []byte) error {
	_, err := w.socket.Write(slices.Concat(w.header, roce.EtherType(datagram), datagram))
	return err
}

func (a *agent) Exchange(ctx context.Context, request *agentpb.ExchangeRequest) (*agentpb.Frames, error) {
	w, frames := a.wire, &agentpb.Frames{StartNs: frameOf(nil).GetNs()}
	if a.restorers[wire.Disruption_SCRIPTED_PEER] == nil {
		return nil, errors.New("there is no scripted peer")
	}
	for _, datagram := range request.GetDatagrams() {
		frames.Sent = append(frames.Sent, frameOf(datagram))
		if err := w.send(datagram); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(request.GetTimeoutNs()))
	defer cancel()
	for wanted, late := int(request.GetCount()), false; ; {
		w.mutex.Lock()
		taken := min(len(w.inbox), wanted-len(frames.GetReceived()))
		frames.Received, w.inbox = append(frames.Received, w.inbox[:taken]...), w.inbox[taken:]
		w.mutex.Unlock()
		if len(frames.GetReceived()) == wanted || late {
			return frames, nil
		}
		select {
		case <-w.arrived:
		case <-ctx.Done():
			late = true
		}
	}
}
