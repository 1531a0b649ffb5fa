package main

import (
	"agentuser/internal/asowner"
)

// role returns what a child of agentuser, or of ssh, is to do, and nil for the
// command line. Several roles are on every login's path, so they skip cobra.
func role(args []string) func() error {
	if len(args) < 2 {
		return nil
	}
	switch args[1] {
	case asowner.Role:
		return func() error { return asowner.Main() }
	}
	return nil
}
