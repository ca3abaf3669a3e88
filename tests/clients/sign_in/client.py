"""client.py URL [METADATA_URL]: the Python SDK from a 401, through a refresh, to a tool call.

It prints an address for the browser, and at the end the grants that it asked for and who it was.
"""

import asyncio
import json
import sys
from urllib.parse import parse_qsl

import httpx2
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client


async def main(url: str, metadata_url: str | None = None) -> None:
    grants: list[dict[str, str]] = []

    async def note(request: httpx2.Request) -> None:
        if request.url.path == "/oauth/token":
            grants.append(dict(parse_qsl(request.content.decode())))

    async def open_url(address: str) -> None:
        print(address, flush=True)

    auth = BrowserAuth(
        "Python test",
        client_metadata_url=metadata_url,
        open_url=open_url,
        http_client_factory=lambda: httpx2.AsyncClient(event_hooks={"request": [note]}),
    )
    async with Client(streamable_http_client(url, http_client=httpx2.AsyncClient(auth=auth))) as client:
        assert not (await client.call_tool("whoami", {})).is_error
        before = len(grants)
        await asyncio.sleep(2.1)
        result = await client.call_tool("whoami", {})
        assert len(grants) > before, "the access token outlived its two seconds"
    print(json.dumps({"grants": grants, "me": result.structured_content}))


asyncio.run(main(*sys.argv[1:]))
