package jobs

import (
	"strconv"
	"strings"
)

// idPrefix begins the ID of every job that Usher registers.
const idPrefix = "usher-"

// The keys of the job-level meta that says whose a job is.
const (
	MetaInstallation = "usher_installation"
	MetaEnvironment  = "usher_environment"
	MetaTemplate     = "usher_template"
)

// ID names the nth job of an environment.
func ID(environment string, n int) string {
	return idPrefix + environment + "-" + strconv.Itoa(n)
}

// EnvironmentOf returns the environment in a job ID that ID made.
func EnvironmentOf(jobID string) (string, bool) {
	rest, ok := strings.CutPrefix(jobID, idPrefix)
	dash := strings.LastIndexByte(rest, '-')
	if !ok || dash < 1 {
		return "", false
	}
	if _, err := strconv.ParseUint(rest[dash+1:], 10, 32); err != nil {
		return "", false
	}
	return rest[:dash], true
}
