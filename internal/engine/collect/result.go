package collect

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/usherq/usher/internal/base/exact"
	"github.com/usherq/usher/internal/workload"
)

// deepestResult leaves room for the records that hold a result, and for those who read them.
const deepestResult = 32

// readResult gives the value of a stage with one allocation, and of any other a list of theirs.
func (t *try) readResult(ctx context.Context, sources []source) error {
	values, written, size := make([]any, len(sources)), false, int64(0)
	for i, s := range sources {
		entry := s.entry(workload.ResultFile)
		if entry == nil {
			continue
		}
		if !regular(entry) {
			return t.refuseResult("$USHER_RESULT must be a plain file, and not a link or a folder")
		}
		if size += entry.Size; size > t.limits.Result {
			return t.refuseResult("$USHER_RESULT has %d bytes, over the %d that --result-bytes allows; write large data to $USHER_FILES instead", size, t.limits.Result)
		}
		text, err := t.read(ctx, s.Allocation, sharedFolder+"/"+workload.ResultFile, 0, entry.Size)
		if err != nil {
			return err
		}
		if values[i], err = parseResult(text); err != nil {
			return t.refuseResult("$USHER_RESULT %v", err)
		}
		written = written || values[i] != nil
	}
	if t.haul.ResultRead = true; len(values) == 1 {
		t.haul.Result = values[0]
	} else if written {
		t.haul.Result = values
	}
	return nil
}

func (t *try) refuseResult(format string, args ...any) error {
	t.haul.ResultRead, t.haul.Invalid = true, fmt.Sprintf(format, args...)
	return nil
}

// parseResult takes an empty file for no result. Its errors quote one character at most, since the rest may be secret.
func parseResult(text []byte) (value any, err error) {
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil {
		return nil, fmt.Errorf("is not text: %w", err)
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, nil
	}
	err = exact.Unmarshal(text, &value)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		before := text[:max(syntax.Offset-1, 0)]
		return nil, fmt.Errorf(`is not JSON: line %d, column %d: %w; write one value, such as {"loss": 0.25}, with any text in double quotes`,
			1+bytes.Count(before, []byte("\n")), len(before)-bytes.LastIndexByte(before, '\n'), err)
	}
	if depthOf(value) > deepestResult {
		return nil, fmt.Errorf("is nested more than %d deep; write it to $USHER_FILES instead", deepestResult)
	}
	return value, err
}

func depthOf(value any) (depth int) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			depth = max(depth, 1+depthOf(item))
		}
	case map[string]any:
		for _, item := range value {
			depth = max(depth, 1+depthOf(item))
		}
	}
	return depth
}
