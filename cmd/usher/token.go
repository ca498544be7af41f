package main

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/access/keyring"
	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
)

// signer is where the token commands find a key, if not behind the API.
type signer struct {
	secret string
	store  storeFlags
}

func tokenCommand(a *app) *cobra.Command {
	var grant auth.Grant
	var keys signer
	cmd := &cobra.Command{
		Use:   "token SUBJECT",
		Short: "Issue a token",
		Long: `Issue a token for SUBJECT, who owns the requests made with it.

With --jwt-secret the token is signed here, with that secret. With --redis it is
signed here with Usher's own current key, which is how the first operator gets
in. Otherwise the server signs it, and you must be an operator.`,
		Example: `  usher token ana --role operator --jwt-secret "$SECRET"
  usher token ci --role author --templates 'web-*' --owner-prefix pr- --expires 720h`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if grant.Subject = args[0]; grant.Subject == "list" || grant.Subject == "revoke" { // as usher invite has them
				return usageError(cmd, errors.New("Usher keeps no list of tokens; usher token rotate --revoke ends all that it signed"))
			}
			if err := grant.Check(); err != nil {
				return usageError(cmd, err)
			}
			token, err := keys.issue(cmd.Context(), a.client, grant)
			if err != nil {
				return err
			}
			return a.show(token, func() { a.say("%s", token.Token) })
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&grant.Roles, "role", nil, "a `role`: operator or author; with none, the holder is a client")
	flags.StringSliceVar(&grant.Groups, "group", nil, "a `group` for which the holder may approve")
	flags.StringVar(&grant.OwnerPrefix, "owner-prefix", "", "let the holder act for owners whose names begin with this `prefix`")
	flags.StringSliceVar(&grant.Templates, "templates", nil, "limit an author to the names that match these `patterns`")
	flags.IntVar(&grant.MaxPriority, "priority-up-to", 0, "the holder's highest `priority`, in place of the server's ceiling")
	durationFlag(flags, &grant.Lifetime, "expires", 24*time.Hour, "how long the token lasts")
	flags.StringVar(&keys.secret, "jwt-secret", "", "sign with this shared `secret`")
	keys.store.addTo(cmd.PersistentFlags(), "", "use the keys in the Redis at this `URL`, without the server")
	flags.AddFlagSet(cmd.PersistentFlags())
	rivals(flags, "jwt-secret", "redis")
	cmd.AddCommand(tokenRotateCommand(a, &keys), tokenUnbindCommand(a))
	return cmd
}

func (s signer) issue(ctx context.Context, server *client.Client, grant auth.Grant) (token wire.Token, err error) {
	token = wire.Token{Subject: grant.Subject, ExpiresAt: grant.Expires()}
	switch {
	case s.secret != "":
		token.Token, err = grant.SignWithSecret(s.secret)
	case s.store.url != "":
		err = s.withRing(func(ring *keyring.Ring) (err error) {
			token.Token, err = grant.SignWithRing(ctx, ring)
			return err
		})
	default:
		err = server.Post(ctx, "/tokens", wire.NewToken{
			Subject: grant.Subject, Roles: grant.Roles, Groups: grant.Groups, OwnerPrefix: grant.OwnerPrefix,
			Templates: grant.Templates, MaxPriority: grant.MaxPriority, TTL: wire.Scalar(grant.Lifetime.String()),
		}, &token)
	}
	return token, err
}

func (s signer) withRing(use func(*keyring.Ring) error) error {
	return s.store.with(func(client redis.UniversalClient, prefix string) error { return use(keyring.New(client, prefix)) })
}

func tokenRotateCommand(a *app, keys *signer) *cobra.Command {
	var revoke bool
	cmd := &cobra.Command{
		Use:   "rotate",
		Short: "Turn the ring of Usher's signing keys",
		Long: `Make the next key current, on every replica. No call in flight fails.

A token that Usher signed outlives one rotation, and ends five minutes after the
second. Tokens from --jwt-secret or an OIDC issuer are not affected.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ring, err := keys.rotate(cmd.Context(), a.client, revoke)
			if err != nil {
				return err
			}
			return a.show(ring, func() {
				t := a.table("PREVIOUS", "CURRENT", "NEXT")
				t.row(ring.Previous, ring.Current, ring.Next)
				t.flush()
			})
		},
	}
	cmd.Flags().BoolVar(&revoke, "revoke", false, "after a leak: replace all the keys, ending every token that they signed")
	return cmd
}

func (s signer) rotate(ctx context.Context, server *client.Client, revoke bool) (positions keyring.Positions, err error) {
	if s.store.url == "" {
		query := url.Values{"revoke": {strconv.FormatBool(revoke)}}
		err = server.Do(ctx, client.Call{Method: http.MethodPost, Path: "/tokens/rotate", Query: query}, &positions)
		return positions, err
	}
	err = s.withRing(func(ring *keyring.Ring) (err error) {
		if revoke {
			positions, err = ring.Revoke(ctx)
		} else {
			positions, err = ring.Rotate(ctx)
		}
		return err
	})
	return positions, err
}
