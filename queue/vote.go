package queue

import (
	"maps"
	"slices"
	"strings"

	"github.com/usherq/usher/internal/base/backstage"
)

func init() {
	backstage.OccasionOf = func(r any) string { return r.(*Request).occasion }
	backstage.CheckVote = func(task, vote any) error { return task.(Task).checkVote(vote.(Vote)) }
}

func (t Task) checkVote(vote Vote) error {
	if t.State != TaskOpen {
		return refuse(ErrConflict, "the task is decided: %s", t.describeLastVote())
	}
	for _, name := range slices.Sorted(maps.Keys(vote.Values)) {
		if !slices.Contains(t.Fields, name) {
			return refuse(ErrInvalid, "the task has no field %q; it has %q", name, t.Fields)
		}
	}
	if !vote.Approve {
		return nil
	}
	needed := t.Undecided()
	if len(needed) > 0 && !slices.ContainsFunc(vote.Groups, func(g string) bool { return slices.Contains(needed, g) }) {
		return refuse(ErrConflict, "the task needs the approval of %s", strings.Join(needed, " and "))
	}
	if t.Distinct && len(vote.Groups) > 1 {
		return refuse(ErrInvalid, "the task needs a different person for each group; choose one of %s with --group", strings.Join(vote.Groups, " and "))
	}
	for _, earlier := range t.Votes {
		if err := t.checkAfter(earlier, vote); err != nil {
			return err
		}
	}
	return nil
}

// checkAfter keeps an approval from changing what an earlier one was given for.
func (t Task) checkAfter(earlier, vote Vote) error {
	if t.Distinct && earlier.By == vote.By {
		return refuse(ErrConflict, "%s has approved for %s, and the task needs a different person for each group", vote.By, strings.Join(earlier.Groups, " and "))
	}
	for _, name := range slices.Sorted(maps.Keys(vote.Values)) {
		if entered := earlier.Values[name]; entered != "" && entered != vote.Values[name] {
			return refuse(ErrConflict, "%s has entered %q for %s, and approved with that; leave the field out to agree, or else reject the task", earlier.By, entered, name)
		}
	}
	return nil
}

func (t *Task) addVote(vote Vote) error {
	if err := t.checkVote(vote); err != nil {
		return err
	}
	t.Votes = append(t.Votes, vote)
	switch {
	case !vote.Approve:
		t.State = TaskRejected
	case len(t.Undecided()) == 0:
		t.State = TaskApproved
	}
	return nil
}
