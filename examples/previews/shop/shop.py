"""Stands in for your application: GET shows the orders, and POST adds its body as one."""

import os
import subprocess
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PAGE = """
SELECT 'The shop at ' || :'value';
SELECT 'Migrated for ' || commit FROM migrations ORDER BY id;
SELECT 'Order ' || id || ': ' || item FROM orders ORDER BY id;
"""
ORDER = "INSERT INTO orders (item) VALUES (:'value') RETURNING 'Order ' || id || ': ' || item;"
LONGEST_ORDER = 1000


def query(sql, value):
    """Gives a status and a body. It goes through psql, so that no driver has to be installed."""
    command = ["psql", "-XAtq", "-v", "ON_ERROR_STOP=on", "-v", "value=" + value]
    done = subprocess.run(command, input=sql.encode(), capture_output=True)
    return (503, done.stderr) if done.returncode else (200, done.stdout)


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/health":
            return self.answer(200, b"ok\n")
        self.answer(*query(PAGE, os.environ["COMMIT"]))

    def do_POST(self):
        length = self.headers.get("Content-Length", "")
        if length.isdecimal() and 0 < int(length) <= LONGEST_ORDER:
            item = self.rfile.read(int(length)).decode(errors="replace").strip()
            if item.isprintable():
                return self.answer(*query(ORDER, item))
        self.answer(400, b"An order is one line of text, of at most %d bytes.\n" % LONGEST_ORDER)

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, *args):
        if getattr(self, "path", "") != "/health":
            super().log_request(*args)


while subprocess.run(["pg_isready", "--quiet"]).returncode:
    time.sleep(0.5)
ThreadingHTTPServer((os.environ["NOMAD_IP_http"], int(os.environ["NOMAD_PORT_http"])), Shop).serve_forever()
