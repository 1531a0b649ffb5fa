// Package property runs the seeded property tests.
package property

import (
	"flag"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// Check runs a property so many times with a fixed seed, unless the command line says otherwise.
//
//	go test ./internal/admin/drafts ./internal/admin/checkpoints -rapid.seed 7 -rapid.checks 500
func Check(t *testing.T, times int, property func(*rapid.T)) {
	for name, value := range map[string]string{"rapid.seed": "5", "rapid.checks": strconv.Itoa(times), "rapid.nofailfile": "true"} {
		if !slices.ContainsFunc(os.Args, func(arg string) bool { return strings.HasPrefix(arg, "-"+name) }) {
			if err := flag.Set(name, value); err != nil {
				t.Fatal(err)
			}
		}
	}
	rapid.Check(t, property)
}
