package backup

import (
	"context"
	"fmt"
	"io"

	"github.com/usherq/usher/internal/store/redisconn"
)

// Restore puts a file's keys into Redis, and returns its header and how many
// keys it had. It changes nothing unless the whole file is sound. The
// installation must have no keys, or with replace, loses those that it has.
func Restore(ctx context.Context, options Options, file io.ReadSeeker, replace bool) (Header, int, error) {
	header, keys, err := read(file, options.Format, func(command) error { return nil })
	if err != nil {
		return header, 0, err
	}
	if header.Installation != options.Installation {
		return header, 0, fmt.Errorf("the backup is of the installation %q, whose name its Nomad jobs carry; give --installation %[1]s", header.Installation)
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return header, 0, err
	}
	server, err := redisconn.Primary(ctx, options.Redis, options.Prefix)
	if err != nil {
		return header, 0, err
	}
	err = options.scan(ctx, server, func(keys []string) error {
		if !replace {
			return fmt.Errorf("Redis already has data of the installation %q; stop every replica, then give --discard-existing to discard it", options.Installation)
		}
		return server.Unlink(ctx, keys...).Err()
	})
	if err != nil {
		return header, 0, err
	}

	pipe := server.Pipeline()
	flush := func() error {
		if _, err := pipe.Exec(ctx); err != nil {
			return fmt.Errorf("the restore is incomplete; run it again with --discard-existing: %w", err)
		}
		return nil
	}
	_, _, err = read(file, options.Format, func(c command) error {
		args := []any{string(c[0]), options.Prefix + string(c[1])}
		for _, arg := range c[2:] {
			args = append(args, string(arg))
		}
		if pipe.Do(ctx, args...); pipe.Len() < batch {
			return nil
		}
		return flush()
	})
	if err != nil {
		return header, 0, err
	}
	return header, keys, flush()
}
