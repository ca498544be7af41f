// Package kept holds what outlives a job: its logs and its files.
//
// Each request has a folder in a bucket. What an environment keeps while it is in a
// pool goes to a folder of its own.
package kept

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"sync"
	"time"

	"github.com/usherq/usher/internal/store/bucket"
)

const (
	callTimeout = 10 * time.Second
	// slowestRate, in bytes a second, gives a large object more time.
	slowestRate = 1 << 20
	// fileTime is for fetching each file from its node while the object is written.
	fileTime = 200 * time.Millisecond
)

var (
	// ErrStore marks an error of the bucket's. Its text may have addresses and paths, and is for operators.
	ErrStore = errors.New("the store is away or full")
	// ErrGone means that files have been removed, or are in another replica's own folder.
	ErrGone = errors.New("the store no longer has these files")
)

// Store is one installation's logs and files.
type Store struct {
	bucket bucket.Bucket
	log    *slog.Logger

	mu           sync.Mutex
	failingSince time.Time
}

// New returns a store, which logs when writing begins to fail and when it works again.
func New(b bucket.Bucket, log *slog.Logger) *Store { return &Store{bucket: b, log: log} }

// String says where the store is.
func (s *Store) String() string { return s.bucket.String() }

// Failing is how long every write has failed, and zero if the last one worked.
func (s *Store) Failing() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failingSince.IsZero() {
		return 0
	}
	return max(time.Since(s.failingSince), 1)
}

// put tells an error of the body's, which it returns as it is, from the bucket's. Extra is time that the body needs.
func (s *Store) put(ctx context.Context, key string, body io.Reader, size int64, extra time.Duration) error {
	bounded, cancel := context.WithTimeout(ctx, callTimeout+time.Duration(size/slowestRate)*time.Second+extra)
	defer cancel()
	source, done := &watchedReader{Reader: body}, make(chan error, 1)
	go func() { done <- s.bucket.Put(bounded, key, source, size) }()
	var err error
	select {
	case err = <-done:
	case <-bounded.Done(): // A network file system that hangs heeds no context.
		err = bounded.Err()
	}
	if failed := errors.Join(source.failure(), ctx.Err()); failed != nil {
		return failed
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch failing := !s.failingSince.IsZero(); {
	case err == nil && failing:
		s.failingSince = time.Time{}
		s.log.Info("the store takes logs and files again", "store", s.String())
	case err != nil && !failing:
		s.failingSince = time.Now()
		s.log.Warn("the store is away or full, so logs and files are not kept", "store", s.String(), "error", err)
	}
	return ofStore(err)
}

// get bounds the wait for the object's first byte. The rest goes at its reader's pace.
func (s *Store) get(ctx context.Context, key string, offset int64) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancel(ctx)
	late := time.AfterFunc(callTimeout, cancel)
	defer late.Stop()
	body, err := s.bucket.Get(ctx, key, offset)
	if err != nil {
		cancel()
		return nil, ofStore(err)
	}
	return readCloser{body, func() error { defer cancel(); return body.Close() }}, nil
}

func (s *Store) list(ctx context.Context, folder string) ([]bucket.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	objects, err := s.bucket.List(ctx, folder)
	return objects, ofStore(err)
}

func (s *Store) remove(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return ofStore(s.bucket.Remove(ctx, key))
}

func ofStore(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrStore, err)
}

func missing(err error) bool { return errors.Is(err, fs.ErrNotExist) }

type readCloser struct {
	io.Reader
	close func() error
}

func (r readCloser) Close() error { return r.close() }

// watchedReader remembers why it failed. An HTTP client may read it after its call has returned.
type watchedReader struct {
	io.Reader
	mu  sync.Mutex
	err error
}

func (r *watchedReader) Read(into []byte) (int, error) {
	n, err := r.Reader.Read(into)
	if err != nil && !errors.Is(err, io.EOF) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.err = err
	}
	return n, err
}

func (r *watchedReader) failure() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}
