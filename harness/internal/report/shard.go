package report

// A Shard is one part of a split run.
type Shard struct {
	// Index counts from 1.
	Index int `json:"index"`
	Count int `json:"count"`
}

// Has reports whether the piece of work with this number, counted from 0, is the shard's. A nil shard has all.
func (s *Shard) Has(piece int) bool { return s == nil || piece%s.Count == s.Index-1 }
