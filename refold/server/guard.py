"""What every request passes first: its host name, its token, the server's load and the size of its body."""

import asyncio
import hmac
import ipaddress
from collections.abc import Callable, Iterable
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 16 << 20
MAX_REQUESTS = 64
BODY_SECONDS = 60
_POLICY_VIOLATION = 1008


def overloaded(reason: str) -> HTTPException:
    return HTTPException(429, f"{reason}; try again later", {"Retry-After": "1"})


class Access:
    """Who may call. Add to `proofs` another way to show the token, or to `open_paths` a path for anybody."""

    def __init__(self, token: str, hosts: Iterable[str] = ()) -> None:
        if not token:
            raise ValueError("the token cannot be empty")
        self._token = token.encode()
        self.hosts = {"localhost", *(host.lower() for host in hosts)}
        self.open_paths = {"/health"}
        self.proofs: list[Callable[[HTTPConnection], bool]] = [self._has_bearer_token]

    def is_token(self, text: str) -> bool:
        return hmac.compare_digest(text.encode(errors="replace"), self._token)

    def check(self, connection: HTTPConnection) -> None:
        if not self._is_our_host(connection.headers.get("host", "")):
            raise HTTPException(400, "unknown host name; allow it with --allow-host")
        is_open = connection.scope["path"] in self.open_paths
        if not is_open and not any(proof(connection) for proof in self.proofs):
            message = "send the server's token as `Authorization: Bearer TOKEN`"
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})

    def _has_bearer_token(self, connection: HTTPConnection) -> bool:
        scheme, _, token = connection.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.is_token(token.strip())

    def _is_our_host(self, header: str) -> bool:
        """A web page can point a name of its own at this server, but not an address."""
        try:
            host = urlsplit(f"//{header}").hostname or ""
            return host in self.hosts or bool(ipaddress.ip_address(host))
        except ValueError:
            return False


class Guard:
    """ASGI middleware. A request counts as load until its answer begins, so a live feed blocks nobody."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access
        self._unanswered: set[int] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return

        async def answer(message: Message) -> None:
            self._unanswered.discard(id(scope))
            await send(message)

        try:
            receive = await self._admit(scope, receive)
        except HTTPException as refusal:
            if scope["type"] == "websocket":
                await answer({"type": "websocket.close", "code": _POLICY_VIOLATION})
            else:
                response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
                await response(scope, receive, answer)
        else:
            await self._app(scope, receive, answer)
        finally:
            self._unanswered.discard(id(scope))

    async def _admit(self, scope: Scope, receive: Receive) -> Receive:
        connection = HTTPConnection(scope)
        self._access.check(connection)
        if scope["type"] == "websocket":
            return receive
        if scope["path"] in self._access.open_paths and scope["method"] in ("GET", "HEAD"):
            return receive  # strangers must not use up the room of callers with a token
        if len(self._unanswered) >= MAX_REQUESTS:
            raise overloaded(f"the server is working on {MAX_REQUESTS} requests")
        self._unanswered.add(id(scope))
        declared = connection.headers.get("content-length", "")
        _check_size(int(declared) if declared.isdecimal() else 0)
        unread: list[Message] = [{"type": "http.request", "body": await _whole_body(receive)}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return replay


async def _whole_body(receive: Receive) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while (message := await receive())["type"] == "http.request":
                body += message.get("body", b"")
                _check_size(len(body))
                if not message.get("more_body"):
                    return bytes(body)
    except TimeoutError:
        raise HTTPException(408, f"the body did not arrive within {BODY_SECONDS} s") from None
    raise HTTPException(400, "the body was cut short")


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"a request's body may have at most {MAX_BODY_BYTES >> 20} MiB")
