package people

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestLookups(t *testing.T) {
	root, err := new(Cache).ByUID(t.Context(), 0)
	if err != nil || root.Name != "root" || !slices.Contains(root.Groups, 0) {
		t.Errorf("uid 0 is %+v, %v", root, err)
	}
	if group, err := GroupByName(t.Context(), "root"); err != nil || group != (Group{"root", 0}) {
		t.Errorf("group root is %+v, %v", group, err)
	}
	for _, name := range []string{"", "--help", "no-such-user-here", "root\nroot"} {
		if _, err := ByName(t.Context(), name); !errors.Is(err, ErrUnknown) {
			t.Errorf("ByName(%q): %v", name, err)
		}
	}
}

func TestGetentTellsAMissingKeyFromAFailure(t *testing.T) {
	if out, err := Getent(t.Context(), "passwd", "no-such-user-here", "root"); err != nil || !strings.HasPrefix(out, "root:") {
		t.Errorf("with one key of two missing: %q, %v", out, err)
	}
	if out, err := Getent(t.Context(), "passwd"); err != nil || !strings.Contains("\n"+out, "\nroot:") {
		t.Errorf("with no key: %q, %v", out, err)
	}
	if _, err := Getent(t.Context(), "no-such-database"); err == nil {
		t.Error("an unknown database is no error")
	}
}

func TestTheIDThatMeansUnchangedIsRefused(t *testing.T) {
	if _, err := ParsePasswd("x:x:4294967294:1::/:/bin/sh"); err != nil {
		t.Error(err)
	}
	if _, err := ParsePasswd("x:x:4294967295:1::/:/bin/sh"); err == nil {
		t.Error("accepted uid -1")
	}
}
