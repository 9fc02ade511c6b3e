import asyncio

from syncpoint.api.rules import Rule
from syncpoint.server.large_bodies import LargeBodies

LARGE = bytes(range(256)) * 5_000


def test_large_bodies_take_turns_and_nobody_waits_for_a_slow_client():
    rule, working, overlaps, received = Rule("submitter"), set(), [], {}

    async def route(scope, receive, send):
        name, body = scope["path"], b""
        overlaps.append({name, *working})
        working.add(name)
        while (message := await receive())["more_body"]:
            body += message["body"]
        received[name] = body + message["body"]
        working.remove(name)
        await send({"type": "http.response.start"})

    async def post(app, name, body, sent=None, read=None):
        async def receive():
            if sent:
                await sent.wait()
            return {"type": "http.request", "body": body}

        async def send(_):
            if read:
                await read.wait()

        headers = [(b"transfer-encoding", b"chunked")]
        await app({"type": "http", "path": name, "headers": headers, "state": {"rule": rule}}, receive, send)

    async def all_at_once():
        app, late = LargeBodies(route), asyncio.Event()
        slow = asyncio.gather(post(app, "sender", LARGE, sent=late), post(app, "reader", LARGE, read=late))
        await asyncio.gather(*(post(app, name, LARGE) for name in "abc"), post(app, "small", b"{}"))
        late.set()
        await slow

    asyncio.run(asyncio.wait_for(all_at_once(), 30))
    assert received == dict.fromkeys(["sender", "reader", *"abc"], LARGE) | {"small": b"{}"}
    assert max(len(names - {"small"}) for names in overlaps) == 1
