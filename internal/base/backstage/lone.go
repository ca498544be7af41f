package backstage

// LoneMainFile writes out the usher.hcl that a template of one job file does without.
var LoneMainFile func(files map[string][]byte) (string, error)
