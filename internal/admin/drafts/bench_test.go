package drafts_test

import (
	"fmt"
	"strconv"
	"testing"
)

// BenchmarkEnterNewDraft is what a draft adds to the start and end of a session.
func BenchmarkEnterNewDraft(b *testing.B) {
	r := newRig(b)
	for i := 0; b.Loop(); i++ {
		r.name = "d" + strconv.Itoa(i)
		r.enterAtOnce().leave()
		b.StopTimer()
		r.must(r.store.Discard(r.name))
		b.StartTimer()
	}
}

// BenchmarkDiff changes ten files of trees of different sizes.
func BenchmarkDiff(b *testing.B) {
	for _, files := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(files, "-files"), func(b *testing.B) {
			r := newRig(b)
			r.owner(fmt.Sprintf(`for d in $(seq %d); do mkdir $d; (cd $d; touch $(seq 100)); done; git init -q; git add -A; git commit -qm first`, files/100))
			r.agent(`for d in $(seq 10); do echo more >> $d/1; done`)
			for b.Loop() {
				if got := len(r.diff().Changes); got != 10 {
					b.Fatalf("%d changes", got)
				}
			}
		})
	}
}
