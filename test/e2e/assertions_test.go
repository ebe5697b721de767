package e2e

import (
	"cmp"
	"strings"
	"testing"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertEqual[T comparable](t *testing.T, description string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s: actual %#v, expected %#v", description, actual, expected)
	}
}

func assertNotEqual[T comparable](t *testing.T, description string, actual, unexpected T) {
	t.Helper()
	if actual == unexpected {
		t.Errorf("%s: actual %#v, expected a different value", description, actual)
	}
}

// assertSameData is assertEqual for long strings. It prints only the lengths and the first difference.
func assertSameData(t *testing.T, description, actual, expected string) {
	t.Helper()
	if actual == expected {
		return
	}
	index := 0
	for index < min(len(actual), len(expected)) && actual[index] == expected[index] {
		index++
	}
	t.Errorf("%s from byte %d: actual %.40q (%d bytes in total), expected %.40q (%d bytes in total)",
		description, index, actual[index:], len(actual), expected[index:], len(expected))
}

func assertAtLeast[T cmp.Ordered](t *testing.T, description string, actual, minimum T) {
	t.Helper()
	if actual < minimum {
		t.Errorf("%s: actual %v, expected at least %v", description, actual, minimum)
	}
}

func assertLessThan[T cmp.Ordered](t *testing.T, description string, actual, limit T) {
	t.Helper()
	if actual >= limit {
		t.Errorf("%s: actual %v, expected less than %v", description, actual, limit)
	}
}

// assertBetween includes both minimum and maximum.
func assertBetween[T cmp.Ordered](t *testing.T, description string, actual, minimum, maximum T) {
	t.Helper()
	if actual < minimum || actual > maximum {
		t.Errorf("%s: actual %v, expected %v to %v", description, actual, minimum, maximum)
	}
}

func assertContains(t *testing.T, actual string, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		if !strings.Contains(actual, substring) {
			t.Errorf("expected a text that contains %q, actual:\n%s", substring, actual)
		}
	}
}

func assertNotContains(t *testing.T, actual string, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		if strings.Contains(actual, substring) {
			t.Errorf("expected a text that does not contain %q, actual:\n%s", substring, actual)
		}
	}
}
