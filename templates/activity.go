package templates

import "github.com/usherq/usher/internal/base/backstage"

func init() {
	backstage.IgnoresUse = func(stage any) bool { return stage.(*Stage).ignoresUse() }
}

func (s *Stage) ignoresUse() bool {
	activity := s.config.field("activity")
	count := activity.field("count")
	return s.Kind == "route" && count != nil && count.text == `"none"` && activity.field("ask") == nil
}
