package templates

import "github.com/usherq/usher/internal/base/backstage"

func init() {
	backstage.LeaseOf = func(t any) backstage.Lease { return t.(*Template).lease }
}

func (b *builder) lease(body *value) {
	lease := Lease{b.duration(body, "idle"), b.duration(body, "warn"), b.duration(body, "max"), b.duration(body, "time_limit")}
	if lease.Idle > 0 && lease.Warn > lease.Idle {
		b.add(body.field("warn").at, "warn (%s) must not be longer than idle (%s)", lease.Warn, lease.Idle)
	}
	b.t.Lease = lease

	onIdle := b.text(body, "on_idle")
	if onIdle != "" && onIdle != "sleep" && onIdle != "release" {
		b.add(body.field("on_idle").at, `on_idle must be "sleep" or "release", not %q`, clip(onIdle))
	}
	b.t.lease = backstage.Lease{
		Sleep: backstage.SleepRule{OnIdle: onIdle == "sleep", Longest: b.duration(body, "max_sleep")},
		Renew: b.flag(body, "renew"),
	}
}
