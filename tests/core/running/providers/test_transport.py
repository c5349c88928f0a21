import contextlib
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import httpx
import pytest
import trustme

from passgrid.core.running.providers.errors import from_transport
from passgrid.core.running.providers.transport import TRANSPORT_ERRORS, DirectTransport

pytestmark = pytest.mark.anyio
AUTHORITY = trustme.CA()


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.ports.append(self.client_address[1])
        if body == b"silence":
            self.rfile.read(1)  # Until the client gives up.
            return
        self.send_response(200)
        self.send_header("content-length", str(len(body) + (body == b"cut")))
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = body in (b"hang up", b"cut")

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def shutdown_request(self, request):
        super().shutdown_request(request)
        self.has_hung_up.set()

    def handle_error(self, *_):
        pass


@contextlib.asynccontextmanager
async def client(scheme, trusts=True):
    with Server(("127.0.0.1", 0), Echo) as server:
        server.ports, server.has_hung_up = [], threading.Event()
        if scheme == "https":
            own = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            AUTHORITY.issue_cert("localhost").configure_cert(own)
            server.socket = own.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if trusts:
            AUTHORITY.configure_trust(tls)
        address = f"{scheme}://localhost:{server.server_port}"
        async with httpx.AsyncClient(
            transport=DirectTransport(tls, 60), base_url=address, timeout=60
        ) as http:
            yield http, server
        server.shutdown()


async def message_of(request):
    with pytest.raises(TRANSPORT_ERRORS) as raised:
        await request
    return str(from_transport(raised.value, "HOST"))


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_one_connection_serves_until_the_server_hangs_up_unannounced(scheme):
    async with client(scheme) as (http, server):
        for body in (b"one", b"x" * 20_000_000, b"hang up"):
            assert (await http.post("/", content=body)).content == body
        assert server.has_hung_up.wait(30)  # This blocks the loop, which so has not seen the end.
        assert (await http.post("/", content=b"again")).content == b"again"
    assert len(set(server.ports[:3])) == 1 and len(set(server.ports)) == 2


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_each_failure_is_named_and_the_next_request_works(scheme):
    async with client(scheme) as (http, _):
        assert "dropped the connection" in await message_of(http.post("/", content=b"cut"))
        brief = httpx.Timeout(60, read=0.1)
        assert "went silent" in await message_of(http.post("/", content=b"silence", timeout=brief))
        with anyio.move_on_after(0.2):
            await http.post("/", content=b"silence")
        assert (await http.post("/", content=b"well")).content == b"well"


async def test_a_certificate_that_is_not_trusted_or_is_another_hosts_is_refused():
    async with client("https", trusts=False) as (http, _):
        assert "is not trusted" in await message_of(http.post("/", content=b"key"))
    async with client("https") as (http, server):
        elsewhere = f"https://127.0.0.1:{server.server_port}"
        assert "is not trusted" in await message_of(http.post(elsewhere, content=b"key"))
    assert not server.ports
