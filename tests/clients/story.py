"""story.py REVISION http URL TOKEN | story.py REVISION stdio COMMAND...: story.json through the Python SDK."""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp_types import TextContent, TextResourceContents


def has(actual: Any, expected: Any) -> bool:
    if isinstance(expected, dict):
        return all(name in actual and has(actual[name], value) for name, value in expected.items())
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(has, actual, expected))
    return bool(actual == expected)


async def main(revision: str, transport: str, *target: str) -> None:
    steps = json.loads(Path(__file__).with_name("story.json").read_text())
    server: Any = StdioServerParameters(command=target[0], args=list(target[1:]))
    if transport == "http":
        http_client = httpx2.AsyncClient(headers={"Authorization": f"Bearer {target[1]}"})
        server = streamable_http_client(target[0], http_client=http_client)

    mode = "auto" if revision == "2026-07-28" else "legacy"
    async with Client(server, mode=mode, validate_tool_results=True) as client:
        assert client.protocol_version == revision, client.protocol_version
        listed = {tool.name for tool in (await client.list_tools()).tools}
        assert listed == {step["tool"] for step in steps}, "the story must use every tool"
        for step in steps:
            result = await client.call_tool(step["tool"], step["arguments"])
            text = result.content[0]
            assert isinstance(text, TextContent)
            if "fails" in step:
                assert result.is_error and text.text.startswith(step["fails"]), (step, result)
            else:
                assert not result.is_error and has(result.structured_content, step["has"]), (step, result)

        overview = (await client.read_resource("tasks://overview")).contents[0]
        assert isinstance(overview, TextResourceContents) and json.loads(overview.text)["overdue"] == 1
        plan = (await client.get_prompt("plan_day", {"day": "2031-04-30"})).messages[0].content
        assert isinstance(plan, TextContent) and "December bank statement" in plan.text


asyncio.run(main(*sys.argv[1:]))
