#!/usr/bin/env python3
"""A stage module that gives a service a DNS name. It needs only the standard library.

Each name is one file in hosts format, in a folder that `dnsmasq --hostsdir` serves:

    USHER_MODULE_SECRET=... ./module.py --hosts /var/lib/usher-hosts --zone lab.example.com
"""

import argparse
import hmac
import ipaddress
import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

SERVICE = {"host": "192.0.2.7", "port": 8080}

DESCRIPTION = {
    "kind": "dns_name",
    "summary": "A name in the lab's zone for a service",
    "schema": {
        "type": "object",
        "required": ["to"],
        "additionalProperties": False,
        "properties": {
            "to": {"type": "object", "required": ["host", "port"]},
            "label": {"type": "string", "pattern": "^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$"},
        },
        "examples": [{"to": SERVICE}, {"to": SERVICE, "label": "usher-module-test"}],
    },
    "form": [
        {"field": "to", "label": "Service"},
        {"field": "label", "label": "Name", "help": "A name of your choice needs approval"},
    ],
    "takes": [{"field": "to", "types": ["service"], "min": 1, "max": 1}],
    "gives": [{"name": "name", "type": "text"}, {"name": "url", "type": "url"}],
}


class Names:
    """The module: one method for each call, from its body to its answer."""

    def __init__(self, folder, zone):
        self.folder, self.zone = folder, zone

    def describe(self, call):
        return DESCRIPTION

    def read(self, call):
        return {"missing": self.holder(self.name(call)) != self.mark(call)}

    def plan(self, call):
        label = call["config"].get("label")
        if call["action"] == "destroy" or label in (None, call.get("previous", {}).get("label")):
            return {}
        title = f"Give {call['request']['template']} the name {label}.{self.zone}"
        return {"tasks": [{"key": "name", "title": title, "groups": ["network"], "timeout": "72h"}]}

    def apply(self, call):
        name, to = self.name(call), call["config"]["to"]
        try:
            address = ipaddress.ip_address(to["host"])
        except ValueError as error:
            return failed("permanent", "bad_address", str(error))
        if self.holder(name) not in (None, self.mark(call)):
            return failed("pending", "name_taken", f"another environment has the name {name}")
        # dnsmasq skips dot files, so it never reads half a record.
        draft = self.folder / f".{name}"
        draft.write_text(f"{self.mark(call)}\n{address} {name}\n")
        draft.replace(self.folder / name)
        self.remove(call, but=name)
        return {"status": "done", "outputs": {"name": name, "url": f"http://{name}:{to['port']}"}}

    def destroy(self, call):
        self.remove(call)
        return {"status": "done"}

    def notify(self, call):
        # When the service moves, Usher applies the stage again with its new address.
        return {}

    def name(self, call):
        own = f"{call['stage']}-{call['environment']}".lower().replace("_", "-")
        return f"{call['config'].get('label') or own}.{self.zone}"

    def mark(self, call):
        """The first line of a file, which says whose it is."""
        return f"# {call['environment']} {call['stage']}"

    def holder(self, name):
        path = self.folder / name
        return path.read_text().partition("\n")[0] if path.exists() else None

    def remove(self, call, but=None):
        for path in self.folder.glob(f"*.{self.zone}"):
            if path.name != but and self.holder(path.name) == self.mark(call):
                path.unlink()


def failed(failure_class, reason, detail):
    return {"status": "failed", "failure": {"class": failure_class, "reason": reason, "detail": detail}}


def signed(secret, headers, method, body):
    stamp = headers.get("Usher-Time", "")
    if not stamp.isdecimal() or abs(time.time() - int(stamp)) > 300:
        return False
    key = hmac.digest(secret.encode(), headers.get("Usher-Key", "").encode(), "sha256")
    want = hmac.digest(key, f"{stamp}\n{method}\n".encode() + body, "sha256").hex()
    return hmac.compare_digest(want.encode(), headers.get("Usher-Signature", "").encode())


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, address, module, secrets):
        super().__init__(address, Handler)
        self.module, self.secrets, self.lock = module, secrets, threading.Lock()


class Handler(BaseHTTPRequestHandler):
    timeout = 10

    def do_POST(self):
        method = self.path.rpartition("/")[2]
        if method not in ("describe", "read", "plan", "apply", "destroy", "notify"):
            return self.send_error(404)
        length = self.headers.get("Content-Length", "0")
        if not length.isdecimal() or int(length) > 1 << 20:
            return self.send_error(413)
        body = self.rfile.read(int(length))
        if not any(signed(secret, self.headers, method, body) for secret in self.server.secrets):
            return self.send_error(401)
        # Calls overlap, and two environments may want the same name.
        with self.server.lock:
            answer = json.dumps(getattr(self.server.module, method)(json.loads(body))).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


def main():
    parser = argparse.ArgumentParser(description="A stage module that gives a service a DNS name.")
    parser.add_argument("--listen", default="127.0.0.1:4802", help="the address to serve on")
    parser.add_argument("--hosts", type=Path, required=True, help="the folder that dnsmasq serves")
    parser.add_argument("--zone", default="lab.example.com")
    args = parser.parse_args()
    secrets = os.environ.get("USHER_MODULE_SECRET", "").split()
    if not secrets:
        parser.error("set USHER_MODULE_SECRET to the secret with which the module is registered")
    args.hosts.mkdir(parents=True, exist_ok=True)
    host, _, port = args.listen.rpartition(":")
    server = Server((host, int(port)), Names(args.hosts, args.zone), secrets)
    print(f"serving on http://{host}:{server.server_port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
