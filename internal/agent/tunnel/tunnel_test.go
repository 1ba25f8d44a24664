package tunnel

import (
	"bytes"
	"io"
	"net"
	"testing"

	. "github.com/onsi/gomega"
)

func TestMoreThanAWindowOfDataComesThroughWhole(t *testing.T) {
	g := NewWithT(t)
	host, guest := net.Pipe()
	defer host.Close()
	go func() {
		if listener, err := Listen(guest, Reliable); err == nil {
			if conn, err := listener.Accept(); err == nil {
				_, _ = io.Copy(conn, conn)
			}
		}
	}()
	client, err := Connect(host, Reliable)
	g.Expect(err).NotTo(HaveOccurred())
	conn, err := client.Dial(Agent)
	g.Expect(err).NotTo(HaveOccurred())

	// The data looks like headers that announce data.
	for _, copies := range []int{1, 100_000} {
		sent := bytes.Repeat([]byte{0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 12}, copies)
		go func() { _, _ = conn.Write(sent) }()
		echoed := make([]byte, len(sent))
		g.Expect(io.ReadFull(conn, echoed)).To(Equal(len(sent)))
		g.Expect(bytes.Equal(echoed, sent)).To(BeTrue())
	}
}
