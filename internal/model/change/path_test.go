package change

import (
	"encoding/json"
	"strings"
	"testing"
)

func FuzzPathSurvivesJSON(f *testing.F) {
	for _, seed := range []string{"plain", "größe", "\xff\n", `"quoted"`, `back\slash`, ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var got Path
		data, err := json.Marshal(Path(text))
		if err != nil || json.Unmarshal(data, &got) != nil || got != Path(text) {
			t.Errorf("%q became %s, then %q (%v)", text, data, got, err)
		}
	})
}

func TestOnlyCleanRelativePathsAreValid(t *testing.T) {
	for path, want := range map[Path]bool{
		"a": true, "a/..b/\xff": true,
		"": false, "/a": false, "a/": false, "a//b": false, "./a": false, "a/../b": false, "a\x00": false, Path(strings.Repeat("a/", 2048) + "a"): false,
	} {
		if path.Valid() != want {
			t.Errorf("%.40q: want %v", path, want)
		}
	}
}

func TestWholeSecondTimesRoundTowardsAConflict(t *testing.T) {
	const since = 5_500_000_000
	for time, want := range map[int64]bool{4e9: false, 5e9: true, 5_400_000_000: false, since: true} {
		if NotBefore(time, since) != want {
			t.Errorf("%d: want %v", time, want)
		}
	}
}
