package launch

import (
	"strings"
	"sync"
)

const tailBytes = 1 << 20

// A Tail keeps the last MiB of what is written to it.
type Tail struct {
	mutex sync.Mutex
	data  []byte
}

func (t *Tail) Write(data []byte) (int, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.data = append(t.data, data...)
	t.data = t.data[max(0, len(t.data)-tailBytes):]
	return len(data), nil
}

// Take returns what was written since the last Take.
func (t *Tail) Take() string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	text := strings.ReplaceAll(string(t.data), "\r\n", "\n")
	t.data = nil
	return text
}

// LastLines cuts text to its last n lines.
func LastLines(text string, n int) string {
	lines := strings.Split(strings.TrimRight(text, "\r\n"), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
