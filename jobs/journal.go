package jobs

import (
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/base/backstage"
)

// journalLength is how far behind a follower may be, at least, and not have to start afresh.
const journalLength = 10_000

// journal lists the allocations whose holdings have changed, oldest first.
type journal struct {
	ids []string
	// forgotten counts those that came before.
	forgotten int
}

func (j *journal) note(id string) {
	if j.ids = append(j.ids, id); len(j.ids) == 2*journalLength {
		j.ids, j.forgotten = slices.Clone(j.ids[journalLength:]), j.forgotten+journalLength
	}
}

type clusterUpdate = backstage.ClusterUpdate[*api.Node, Holding]

func init() {
	backstage.FollowCluster = func(client any) any { return client.(*Client).view.followCluster() }
}

func (v *view) followCluster() func() (clusterUpdate, error) {
	read := -1
	return func() (clusterUpdate, error) {
		v.mu.RLock()
		defer v.mu.RUnlock()
		if v.stale != nil {
			return clusterUpdate{}, v.stale
		}
		update := clusterUpdate{Nodes: v.listNodes(), Whole: read < v.journal.forgotten}
		if update.Whole {
			update.Holdings = slices.AppendSeq(make([]Holding, 0, len(v.holdings)), maps.Values(v.holdings))
		} else {
			for _, id := range v.journal.ids[read-v.journal.forgotten:] {
				if h, held := v.holdings[id]; held {
					update.Holdings = append(update.Holdings, h)
				} else {
					update.Ended = append(update.Ended, id)
				}
			}
		}
		read = v.journal.forgotten + len(v.journal.ids)
		return update, nil
	}
}
