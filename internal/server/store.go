package server

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/usherq/usher/internal/store/bucket"
	"github.com/usherq/usher/internal/store/kept"
)

// wireKept makes the store of logs and files.
func (s *Server) wireKept(context.Context) error {
	objects, err := bucket.Open(s.options.Store, s.options.Installation)
	if err != nil {
		return err
	}
	s.api.Store = kept.New(objects, s.log)
	replica := s.api.Store.Join(s.redis, s.prefix)
	s.api.Doctor.Store = replica
	s.run(replica.Run, func(ctx context.Context) { replica.KeepSweeping(ctx, s.queue) })
	return nil
}

func storeGauge(store *kept.Store) prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "usher_store_failing_seconds",
		Help: "How long this replica has been unable to write logs and files to the store, or 0.",
	}, func() float64 { return store.Failing().Seconds() })
}
