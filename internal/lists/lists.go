// Package lists has the few operations on slices that package slices lacks.
package lists

import (
	"cmp"
	"slices"
)

// Map converts each item. The result is never nil, so JSON writes an empty one as a list.
func Map[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// FlatMap joins the lists that the items expand to.
func FlatMap[From, To any](items []From, expand func(From) []To) []To {
	return slices.Concat(Map(items, expand)...)
}

// Filter copies the items that match. It is nil if none does.
func Filter[T any](items []T, matches func(T) bool) (kept []T) {
	for _, item := range items {
		if matches(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// Find is the first item that matches, or the zero value.
func Find[T any](items []T, matches func(T) bool) (found T) {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i]
	}
	return found
}

// Count is the number of items that match.
func Count[T any](items []T, matches func(T) bool) (count int) {
	for _, item := range items {
		if matches(item) {
			count++
		}
	}
	return count
}

// SortedSet is a sorted copy that has each item once.
func SortedSet[T cmp.Ordered](items []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}

// Range counts n numbers up from first.
func Range(first, n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = first + i
	}
	return numbers
}

// CommonPrefixLen is the number of items that both lists start with.
func CommonPrefixLen[T comparable](a, b []T) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// Contains reports whether a list has another in it, in one piece.
func Contains[T comparable](items, part []T) bool {
	for start := range len(items) - len(part) + 1 {
		if slices.Equal(items[start:start+len(part)], part) {
			return true
		}
	}
	return false
}
