package guard

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"agentuser/internal/model/change"
	"agentuser/internal/model/job"
	"agentuser/internal/owner/copies"
	"agentuser/internal/sys/task"
)

// maxShownBytes bounds the files of one accept, so that its messages stay within their limits.
const maxShownBytes = 3 << 20

// compareCopies answers `agentuser accept`.
func compareCopies(_ context.Context, call *task.Call, q job.CopiesQuery) (answer job.CopiesAnswer, err error) {
	var args change.Acceptance
	if err := json.Unmarshal(q.Args, &args); err != nil {
		return answer, err
	} else if err := change.CheckPaths(args.Paths); err != nil {
		return answer, err
	}
	store, err := copies.Open(q.Project, call.Files[0], call.Files[1], new(sync.Mutex))
	if err != nil {
		return answer, err
	}
	defer store.Close()
	results, err := review(&Config{Project: q.Project, Owner: q.Owner, Hide: q.Hide, Protect: q.Protect, Copies: store})
	if err != nil {
		return answer, err
	}
	waiting, changes := describe(results, args.Paths)
	if answer.Waiting, err = json.Marshal(waiting); err != nil || len(args.Tokens) == 0 {
		return answer, err
	}

	changes = slices.DeleteFunc(changes, func(c copies.Change) bool { return !slices.Contains(args.Tokens, c.Token()) })
	if len(changes) != len(args.Tokens) {
		return answer, change.WaitingChanged(q.Project.Name)
	}
	for _, c := range changes {
		if answer.Chosen = append(answer.Chosen, c.Path()); c.Conflict+c.Unfit != "" && !args.Discard {
			return answer, fmt.Errorf("%q cannot be accepted: %q", c.Path(), c.Conflict+c.Unfit)
		}
	}
	if args.Discard {
		return answer, store.Discard(changes)
	}
	answer.Writes, err = copies.Writes(changes)
	return answer, err
}

// review syncs the copies that sessions have made.
func review(cfg *Config) ([]copies.Result, error) {
	v := newView(cfg, nil)
	defer v.close()
	items := makePlan(v, findRepos(v)).items()
	if v.err != nil {
		return nil, v.err
	}
	return cfg.Copies.Sync(slices.DeleteFunc(items, func(item copies.Item) bool { return !cfg.Copies.Has(item) }), copies.Review, nil)
}

// describe returns the changes at or beneath paths, as they are shown and as they are.
func describe(results []copies.Result, paths []change.Path) (waiting change.Waiting, changes []copies.Change) {
	room, left := maxShownBytes, 0
	for _, result := range results {
		if result.Err != nil {
			waiting.Notes = append(waiting.Notes, fmt.Sprintf("%s is read-only in the sandbox, as it cannot be copied: %v", result.Name, result.Err))
		}
		for _, c := range result.Waiting {
			if len(paths) > 0 && !change.Path(c.Path()).Within(paths...) {
				continue
			} else if room < c.Size() {
				left++
				continue
			}
			room -= c.Size()
			changes = append(changes, c)
			waiting.Changes, waiting.Tokens = append(waiting.Changes, c.Describe()), append(waiting.Tokens, c.Token())
			waiting.Notes = append(waiting.Notes, c.Notes...)
		}
	}
	if left > 0 {
		waiting.Notes = append(waiting.Notes, fmt.Sprintf("%d more files wait. Run the command again for those, or name their paths.", left))
	}
	return waiting, changes
}
