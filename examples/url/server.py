"""A simulated agent behind a JSON endpoint: python server.py [PORT]"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Agent(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        left, sign, right = re.findall(r"\d+|[-+*]", request["question"])
        a, b = int(left), int(right)
        result = {"+": a + b, "-": a - b, "*": a * b}[sign] + (request["seed"] % 5 == 0)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"reply": {"text": f"It is {result}."}}).encode())

    def log_message(self, *_: object) -> None:
        pass


ThreadingHTTPServer(
    ("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8001), Agent
).serve_forever()
