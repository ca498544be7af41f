package templates

// The limits on a template. Beyond one, it is refused before any real work.
const (
	// MaxSize bounds the files of one revision together, in bytes.
	MaxSize = 1 << 20

	maxFiles       = 256
	maxNesting     = 64
	maxStages      = 64
	maxBlocks      = 512
	maxImportDepth = 8
	maxImports     = 32
	maxPoolSize    = 10_000
	maxProblems    = 20

	// maxInputValues bounds the elements of one input, at any depth.
	maxInputValues = 2048
	// maxWork is what one evaluation may spend; see meter.
	maxWork = 32 << 20
	// maxJobWork is for the defaults and file names in one job file. What it
	// does not cover is left to Nomad.
	maxJobWork = maxWork / 32
	// maxSetSize bounds an input that is a set of anything but strings, in which
	// cty may compare each element with every other.
	maxSetSize = 64
)
