// Package tail keeps the end of what a program or a kernel has printed.
package tail

import (
	"strings"
	"sync"
)

const mostBytes = 1 << 20

// A Buffer keeps the last MiB of what is written to it.
type Buffer struct {
	mutex sync.Mutex
	data  []byte
}

func (t *Buffer) Write(data []byte) (int, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.data = append(t.data, data...)
	t.data = t.data[max(0, len(t.data)-mostBytes):]
	return len(data), nil
}

// Take returns what was written since the last Take.
func (t *Buffer) Take() string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	text := strings.ReplaceAll(string(t.data), "\r\n", "\n")
	t.data = nil
	return text
}

// Lines cuts text to its last n lines.
func Lines(text string, n int) string {
	lines := strings.Split(strings.TrimRight(text, "\r\n"), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
