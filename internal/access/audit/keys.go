package audit

// Clients' routine changes can come by the million. They have a stream of their
// own, so that they cannot push an operator's or an author's out of the log.
const (
	rare = iota
	routine
	streamCount
)

func streamKeys(prefix string) [streamCount]string {
	return [streamCount]string{rare: prefix + "audit", routine: prefix + "audit:routine"}
}
