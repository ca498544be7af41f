package api

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"
)

// sink sends the next part of an answer at once. A part must not be empty.
type sink func(part []byte) error

// sendLong answers 200 with whatever body writes, until the client leaves.
//
// Over HTTP/1.1 it takes the connection over and returns. The router's stack and
// the server's buffers come to some 40 KB, and thousands of such answers may be
// open at once. So body must not use c.
func sendLong(c *gin.Context, body func(context.Context, sink)) {
	conn := takeOver(c)
	if conn == nil {
		c.Writer.Flush()
		body(c.Request.Context(), responseSink(c.Writer))
		return
	}
	head := bytes.NewBufferString("HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n")
	_ = c.Writer.Header().Write(head) // a buffer cannot fail
	ctx, cancel := context.WithCancel(context.WithoutCancel(c.Request.Context()))
	if write(conn, append(head.Bytes(), "\r\n"...)) != nil {
		cancel()
	}
	go func() {
		defer cancel()
		_, _ = conn.Read(make([]byte, 1)) // the client has nothing more to send, so this ends when it leaves
	}()
	go func() {
		defer conn.Close()
		body(ctx, func(part []byte) error { return write(conn, fmt.Appendf(nil, "%x\r\n%s\r\n", len(part), part)) })
		_ = write(conn, []byte("0\r\n\r\n"))
	}()
}

// takeOver returns nil if the connection is not the call's alone, as with HTTP/2.
func takeOver(c *gin.Context) net.Conn {
	wrapper, ok := c.Writer.(interface{ Unwrap() http.ResponseWriter })
	if !ok || c.Request.Proto != "HTTP/1.1" || c.Request.ContentLength != 0 {
		return nil
	}
	if _, ok := wrapper.Unwrap().(http.Hijacker); !ok {
		return nil
	}
	conn, _, _ := c.Writer.Hijack() // nil if it fails
	return conn
}

func write(conn net.Conn, text []byte) error {
	_, err := conn.Write(text)
	return err
}

func responseSink(writer gin.ResponseWriter) sink {
	return func(part []byte) error {
		if _, err := writer.Write(part); err != nil {
			return err
		}
		writer.Flush()
		return nil
	}
}
