package subjects

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/internal/monitor/cover"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Cover is nil, and then does nothing, unless the subject's lines are counted.
func (s *Subject) Cover() *cover.Collector {
	if s.VM == nil {
		return nil
	}
	return s.VM.Cover
}

// Credit says that a test is behind all that the subject's last guest has run since the test before.
func (s *Subject) Credit(test cover.Test) {
	if s.Lab != nil {
		s.Lab.Info().Cover.Credit(test)
	}
}

// TakeCoverage ends the counting. It gives nil if there is none, or it has been taken.
func (s *Subject) TakeCoverage() (*report.Coverage, error) {
	collector := s.Cover()
	if collector == nil {
		return nil, nil
	}
	s.VM.Cover = nil
	files, patch, err := collector.Finish()
	if err != nil {
		return nil, err
	}
	if patch != nil {
		patch.Required = s.set.RequireCovered
	}
	return report.NewCoverage(files, patch), nil
}

// ChangedFirst has the subjects that have the most of a patch before the others. They must have been prepared.
func (set *Set) ChangedFirst() []*Subject {
	return slices.SortedStableFunc(slices.Values(set.Subjects), func(a, b *Subject) int {
		return b.Cover().Changed() - a.Cover().Changed()
	})
}

// RelevantFirst sorts tests by how many changed functions their groups have reached in earlier runs.
func RelevantFirst[T any](s *Subject, tests []T, groupOf func(T) string) []T {
	return slices.SortedStableFunc(slices.Values(tests), func(a, b T) int {
		return s.Cover().Relevance(groupOf(b)) - s.Cover().Relevance(groupOf(a))
	})
}
