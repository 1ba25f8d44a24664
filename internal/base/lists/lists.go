// Package lists has what package slices lacks.
package lists

import "slices"

// Map gives what f makes of each item. It is never nil.
func Map[T, U any](items []T, f func(T) U) []U {
	mapped := make([]U, len(items))
	for i, item := range items {
		mapped[i] = f(item)
	}
	return mapped
}

// Keep gives a copy with the items that are wanted.
func Keep[S ~[]T, T any](items S, wanted func(T) bool) S {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !wanted(item) })
}

// Union appends the items that all lacks, and leaves its array alone.
func Union[T comparable](all []T, more ...T) []T {
	for _, item := range more {
		if !slices.Contains(all, item) {
			all = append(slices.Clip(all), item)
		}
	}
	return all
}

// FindOrAdd points to the first item that matches. If none does, it appends fresh.
func FindOrAdd[T any](items *[]T, fresh T, matches func(T) bool) *T {
	i := slices.IndexFunc(*items, matches)
	if i < 0 {
		i, *items = len(*items), append(*items, fresh)
	}
	return &(*items)[i]
}
