package console

import "github.com/usherq/usher/internal/wire"

// rollout is a rollout with what its pages ask about it.
type rollout struct{ wire.Rollout }

// Tally has what is over first, so that the bar fills from the left.
func (r rollout) Tally() tally {
	return newTally(r.Counts, "reverted", "not_reverted", "reverting", "moved", "rolled_back", "failed", "refused", "skipped", "overdue", "changing", "pending")
}

func rolloutsPage(v *visit) (*page, error) {
	var list struct {
		Items []rollout
		Next  string
	}
	err := v.get("/rollouts?"+v.passOn("cursor").Encode(), &list)
	return &page{file: "rollouts.html", Title: "Rollouts", Section: "rollouts", Live: polled, Data: list}, err
}

type rolloutData struct {
	wire.RolloutRequestPage
	rollout
}

func rolloutPage(v *visit) (*page, error) {
	var data rolloutData
	if err := v.get("/rollouts/"+v.segment("id"), &data.rollout); err != nil {
		return nil, err
	}
	if data.ID != v.request.PathValue("id") { // A template's name would come to mean a newer rollout.
		return &page{redirect: "/ui/rollouts/" + data.ID}, nil
	}
	err := v.get("/rollouts/"+data.ID+"/requests?"+v.passOn("state", "cursor").Encode(), &data.RolloutRequestPage)
	return &page{file: "rollout.html", Title: "Rollout to " + data.Template, Section: "rollouts", Live: polled, Data: data}, err
}
