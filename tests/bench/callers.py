"""One call at a time, over each way in. A failed call stops the benchmark."""

import json
import re
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol
from urllib.parse import urlsplit

import grpc
from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from load import REVISIONS
from servers import HERE, Server, tool_call

Json = dict[str, Any]
# Each tool's gRPC service and method.
RPCS = {
    tool: (service, method)
    for tool, service, method in re.findall(
        r"### `(\w+)`\n(?:(?!\n### ).)*?gRPC: `([\w.]+)/(\w+)`", (HERE / "../../docs/tools.md").read_text(), re.DOTALL
    )
}


class Caller(Protocol):
    def seconds(self, tool: str, arguments: Json, may_be_empty: bool = False) -> float: ...


def result_of(reply: bytes) -> Json:
    result = json.loads(reply).get("result", {})
    assert "structuredContent" in result, reply[:500]
    return dict(result["structuredContent"])


def check_rows(tool: str, result: Json, may_be_empty: bool) -> None:
    """Fails if a listing tool returns no rows, since an empty list is fast at any size."""
    rows = next((value for value in result.values() if isinstance(value, list)), None)
    if tool.startswith(("list_", "search")) or tool.endswith(("_history", "_log")):
        assert rows or may_be_empty, f"{tool} returned no rows"


class Mcp(ABC):
    @abstractmethod
    def exchange(self, tool: str, arguments: Json) -> tuple[float, bytes]: ...

    def seconds(self, tool: str, arguments: Json, may_be_empty: bool = False) -> float:
        seconds, reply = self.exchange(tool, arguments)
        check_rows(tool, result_of(reply), may_be_empty)
        return seconds


class Http(Mcp):
    """On a bare socket, since Python's HTTP client takes longer than most calls."""

    def __init__(self, url: str, token: str) -> None:
        address = urlsplit(url)
        self.socket = socket.create_connection((address.hostname, address.port or 80))
        self.replies = self.socket.makefile("rb")
        self.head = (
            f"Host: {address.netloc}\r\nAuthorization: Bearer {token}\r\n"
            f"Content-Type: application/json\r\nMCP-Protocol-Version: {REVISIONS[0]}\r\n"
        )

    def exchange(self, tool: str, arguments: Json) -> tuple[float, bytes]:
        body = tool_call(1, tool, arguments)
        path = "/mcp/research" if tool in ("search", "fetch") else "/mcp"
        request = f"POST {path} HTTP/1.1\r\n{self.head}Content-Length: {len(body)}\r\n\r\n{body}".encode()
        started, length = time.perf_counter(), 0
        self.socket.sendall(request)
        while line := self.replies.readline().strip():
            if line.startswith(b"content-length:"):
                length = int(line[15:])
        reply = self.replies.read(length)
        return time.perf_counter() - started, reply

    def __call__(self, tool: str, **arguments: object) -> Json:
        return result_of(self.exchange(tool, arguments)[1])


class Stdio(Mcp):
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin is not None and process.stdout is not None
        self.requests, self.replies = process.stdin, process.stdout

    def exchange(self, tool: str, arguments: Json) -> tuple[float, bytes]:
        meta = {"protocolVersion": REVISIONS[1], "clientCapabilities": {}}
        prefixed = {f"io.modelcontextprotocol/{name}": value for name, value in meta.items()}
        line = f"{tool_call(1, tool, arguments, _meta=prefixed)}\n".encode()
        started = time.perf_counter()
        self.requests.write(line)
        self.requests.flush()
        reply = self.replies.readline()
        return time.perf_counter() - started, reply


@contextmanager
def stdio(server: Server, *flags: str) -> Iterator[Stdio]:
    with subprocess.Popen([*server.command, "stdio", *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Stdio(process)


class Grpc:
    def __init__(self, address: str, token: str) -> None:
        self.channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
        self.pool = DescriptorPool(ProtoReflectionDescriptorDatabase(self.channel))
        self.metadata = (("authorization", f"Bearer {token}"),)

    def seconds(self, tool: str, arguments: Json, may_be_empty: bool = False) -> float:
        service, method = RPCS[tool]
        descriptor = self.pool.FindServiceByName(service).methods_by_name[method]
        shape = descriptor.input_type
        fields = {name: spelled(shape.fields_by_name[name], value) for name, value in arguments.items()}
        request = json_format.ParseDict(fields, message_factory.GetMessageClass(shape)()).SerializeToString()
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self.channel.unary_unary(f"/{service}/{method}")
        started = time.perf_counter()
        reply = call(request, metadata=self.metadata)
        seconds = time.perf_counter() - started
        message = message_factory.GetMessageClass(descriptor.output_type).FromString(reply)
        check_rows(tool, json_format.MessageToDict(message), may_be_empty)
        return seconds


def spelled(field: FieldDescriptor, value: object) -> object:
    """An argument as protobuf's JSON has it."""
    if field.enum_type:
        return next(it.name for it in field.enum_type.values if it.name.endswith(f"_{value}".upper()))
    return str(value) if field.type == FieldDescriptor.TYPE_STRING else value
