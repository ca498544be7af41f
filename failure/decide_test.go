package failure

import (
	"testing"
	"time"
)

func TestRulesAndBudgetsDecideTheClass(t *testing.T) {
	for name, c := range map[string]struct {
		reason     string
		rule       Rule
		spent      int
		class      Class
		wantReason string
		backoff    time.Duration
	}{
		"permanent by default":   {CrashLoop, Rule{}, 0, Permanent, CrashLoop, 0},
		"pending costs nothing":  {NoRoom, Rule{}, 100, Pending, NoRoom, 0},
		"restart backs off":      {NodeLost, Rule{}, 2, Restart, NodeLost, 4 * time.Second},
		"the budget runs out":    {NodeLost, Rule{}, 3, Permanent, BudgetSpent, 0},
		"a rule sets the class":  {CrashLoop, Rule{Class: Requeue}, 0, Requeue, CrashLoop, time.Second},
		"a rule sets the budget": {NodeLost, Rule{Attempts: 100}, 99, Restart, NodeLost, time.Minute},
		"a rule ends a wait":     {NoRoom, Rule{Class: Permanent}, 0, Permanent, NoRoom, 0},
	} {
		t.Run(name, func(t *testing.T) {
			v := Decide(*New(c.reason, "the cause"), map[string]Rule{c.reason: c.rule}, c.spent)
			expect(t, &v.Failure, c.class, c.wantReason, "the cause")
			if v.Backoff != c.backoff {
				t.Errorf("backoff = %v, want %v", v.Backoff, c.backoff)
			}
		})
	}
}
