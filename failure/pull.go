package failure

import (
	"regexp"
	"slices"
	"strings"
)

// Nomad calls nearly every failed pull recoverable, a mistyped tag included, so
// the text has to decide. Its status code is no help: Docker reports a refused
// login as 500, and some rate limits as 404.
//
// A pull has failed for good only when the text is known to say so. A name that
// DNS does not know is left out, since Consul gives that answer for a registry
// whose check is failing.
var (
	pullFailed = regexp.MustCompile("(?is)failed to pull(?: `[^`]*`)?:?(.*)")
	// Docker quotes addresses, and the pages of servers that are not registries. Their words prove nothing.
	quotedText = regexp.MustCompile(`"(?:\\.|[^"\\])*"`)

	// An image's name has no spaces, so it cannot be taken for a phrase. A single word counts only as a clause of its own.
	pullCannotWork = anyPhrase(
		// The image does not exist.
		`manifest unknown`, `name unknown`, `\bnot found(:|$)`, `repository does not exist`,
		// The node may not have it.
		clause(`denied|unauthorized`), `access denied`, `no basic auth credentials`, `401 Unauthorized`, `403 Forbidden`,
		// It is not a name.
		`invalid (reference|tag|checksum digest) `, `unsupported digest algorithm`,
		// The node cannot run it.
		`no matching manifest`, `no match for platform`, `cannot be used on this platform`, `does not match the specified platform`,
		// The node does not trust the registry.
		`x509: `, `HTTP response to HTTPS client`,
	)
	// These outweigh the above.
	pullMayWork = anyPhrase(
		// A limit is sometimes worded as a refusal.
		clause(`toomanyrequests`), `too many requests`, `rate (limit|exceeded)`,
		// The registry had the image, and failed while sending it.
		`error pulling image configuration`, `download failed`, `failed to copy`, `content digest `,
	)
)

func anyPhrase(phrases ...string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)` + strings.Join(phrases, "|"))
}

func clause(words string) string { return `(^|: )(` + words + `)(: |$)` }

// pullFailedForGood reports whether a setback is a pull that no further try can mend.
func pullFailedForGood(setback TaskEvent) bool {
	match := pullFailed.FindStringSubmatch(setback.Message)
	if match == nil {
		return false
	}
	cause := strings.TrimSpace(quotedText.ReplaceAllString(match[1], ""))
	return pullCannotWork.MatchString(cause) && !pullMayWork.MatchString(cause)
}

// pullFailedForNow reports whether a setback is a pull that may work later.
func pullFailedForNow(setback TaskEvent, since []TaskEvent) bool {
	unrecoverable := slices.ContainsFunc(since, func(event TaskEvent) bool {
		return event.Type == eventNotRestarting && strings.Contains(event.Message, "unrecoverable")
	})
	return pullFailed.MatchString(setback.Message) && !pullFailedForGood(setback) && !unrecoverable
}
