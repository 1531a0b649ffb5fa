// Package plural puts a number before its noun.
package plural

import "strconv"

// Of returns n with the words for one or for many.
func Of(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return strconv.Itoa(n) + " " + many
}
