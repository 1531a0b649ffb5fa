// Package tests holds agentuser's promises, one named test each. They run the
// real binary, ssh client, accounts and bubblewrap on a throwaway workstation;
// only the outside world is a mock. The harness is in harness_*_test.go.
package tests
