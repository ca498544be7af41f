package client

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
)

// replicas is the addresses of one installation. Calls go to one of them until it fails.
type replicas struct {
	addrs   []string
	current atomic.Int32
	// reached is set once a connection has been made, which shows that an address is right.
	reached atomic.Bool
}

func parseAddrs(list string) (addrs []string, mistake error) {
	for addr := range strings.SplitSeq(cmp.Or(strings.Trim(list, ", \t\r\n"), DefaultAddr), ",") {
		if addr = strings.TrimRight(strings.TrimSpace(addr), "/"); !strings.Contains(addr, "://") {
			addr = "http://" + addr
		}
		if u, err := url.Parse(addr); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			mistake = fmt.Errorf("%q is not an address; give one like %s", addr, DefaultAddr)
		}
		if !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs, mistake
}

// Addrs returns every replica's base URL, sorted.
func (r *replicas) Addrs() []string { return slices.Sorted(slices.Values(r.addrs)) }

// Addr returns the base URL that calls go to now, with no final slash.
func (r *replicas) Addr() string { return r.addrs[r.current.Load()] }

// leave moves on from a replica that has failed, unless another call has done so.
func (r *replicas) leave(addr string) {
	i := slices.Index(r.addrs, addr)
	r.current.CompareAndSwap(int32(i), int32((i+1)%len(r.addrs)))
}

// onAnyReplica makes a call at each address in turn until one takes a connection.
// So it sends the call at most once.
func onAnyReplica[T any](c *Client, call func(addr string) (T, error)) (result T, err error) {
	first := int(c.current.Load())
	for i := range c.addrs {
		addr := c.addrs[(first+i)%len(c.addrs)]
		if result, err = call(addr); Temporary(err) {
			c.leave(addr)
		}
		if !Unsent(err) {
			c.reached.Store(true)
			break
		}
	}
	return result, err
}
