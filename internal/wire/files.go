package wire

// Files is what a request's batches have written to $USHER_FILES.
type Files struct {
	Items   []File            `json:"items"`
	Missing map[string]string `json:"missing,omitempty" doc:"By stage, why its files cannot be had."`
}

// File is one of those.
type File struct {
	Stage      string `json:"stage"`
	Path       string `json:"path" doc:"Below $USHER_FILES, with slashes."`
	Size       int64  `json:"size"`
	Executable bool   `json:"executable,omitempty"`
}
