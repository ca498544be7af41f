package api

import (
	"context"
	"errors"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

func (s *Server) seatRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/invitations/{id}/seats", Access: Operator,
		ID: "list-seats", Summary: "An invitation's roster"}, s.listSeats)
	handle(s, Route{Method: http.MethodGet, Path: "/invitation/seat", Access: AnyCaller,
		ID: "get-own-seat", Summary: "A guest's own seat, with its link"}, s.ownSeat)
	handle(s, Route{Method: http.MethodPut, Path: "/invitation/seat", Access: AnyCaller,
		ID: "name-own-seat", Summary: "Take a seat under a name, or rename it"}, s.nameSeat)
	s.handleRaw(Route{Method: http.MethodDelete, Path: "/invitation/seat", Access: AnyCaller,
		Summary: "Make a browser forget its guests, who keep their seats"}, s.forgetGuest)
}

func (s *Server) listSeats(ctx context.Context, in *invitationInput) (*reply[wire.Roster], error) {
	seats, err := s.Invitations.Roster(ctx, in.ID)
	for i := 0; err == nil && i < len(seats); i++ {
		err = s.addRequest(ctx, in.ID, &seats[i])
	}
	return &reply[wire.Roster]{wire.Roster{Total: len(seats), Items: seats}}, err
}

func (s *Server) ownSeat(ctx context.Context, _ *struct{}) (*reply[wire.Seat], error) {
	guest, err := invited(ctx)
	if err != nil {
		return nil, err
	}
	seat, err := s.Invitations.Seat(ctx, guest)
	if err == nil {
		err = s.addRequest(ctx, guest.Invitation, &seat)
	}
	return &reply[wire.Seat]{seat}, err
}

func (s *Server) nameSeat(ctx context.Context, in *struct{ Body wire.SeatName }) (*reply[wire.Seat], error) {
	guest, err := invited(ctx)
	if err != nil {
		return nil, err
	}
	name, err := wire.CleanName(in.Body.Name)
	if err != nil {
		return nil, invalid("name", "%v", err)
	}
	if err := s.Invitations.NameSeat(ctx, guest, name); err != nil {
		return nil, err
	}
	return s.ownSeat(ctx, nil)
}

func (s *Server) forgetGuest(c *gin.Context) {
	setCookies(c, auth.ForgetGuest(c.Request))
	s.endPasses(c, auth.HeldBy(c.Request).Tokens()...)
}

func setCookies(c *gin.Context, cookies []*http.Cookie) {
	for _, cookie := range cookies {
		http.SetCookie(c.Writer, cookie)
	}
}

// addRequest fills in a seat's latest request, if it has one.
func (s *Server) addRequest(ctx context.Context, invitation string, seat *wire.Seat) error {
	if !seat.Taken {
		return nil
	}
	r, err := s.requestOf(ctx, auth.Guest{Invitation: invitation, Owner: seat.Owner})
	if errors.Is(err, queue.ErrNotFound) {
		return nil
	}
	seat.Request, seat.State = r.ID, r.State
	return err
}

func (s *Server) requestOf(ctx context.Context, guest auth.Guest) (queue.Request, error) {
	return s.Queue.Find(ctx, queue.Ref{Text: guest.RequestName(), Owner: guest.Owner})
}
