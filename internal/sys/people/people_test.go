package people

import (
	"errors"
	"slices"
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

func TestTheIDThatMeansUnchangedIsRefused(t *testing.T) {
	if _, err := ParsePasswd("x:x:4294967294:1::/:/bin/sh"); err != nil {
		t.Error(err)
	}
	if _, err := ParsePasswd("x:x:4294967295:1::/:/bin/sh"); err == nil {
		t.Error("accepted uid -1")
	}
}
