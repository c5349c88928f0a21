"""Offer a model the tools of MCP servers. Each trial gets its own processes or HTTP sessions."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from mcp import StdioServerParameters
from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import one_line
from passgrid.core.input import placeholders
from passgrid.core.input.chat.dialects import DIALECTS
from passgrid.core.input.chat.messages import ToolCall, ToolResult, ToolSpec
from passgrid.core.input.chat.tool_fitting import fitted_name, fitted_schema, with_fitted_arguments
from passgrid.core.input.provenance import is_script
from passgrid.core.input.secrets import credential_variables
from passgrid.core.input.settings import parsers
from passgrid.core.input.settings.schema import AgentSettings, Settings
from passgrid.core.running.agents.locating import locate
from passgrid.core.running.agents.mcp_connection import Address, Connection
from passgrid.core.running.agents.tools import Tools, refusal_of
from passgrid.core.running.providers.connections import checked_url
from passgrid.core.running.providers.requests import expand_headers
from passgrid.core.running.sandbox.sandbox import Sandbox

_LONGEST_PREFIX = 24  # This leaves most of a name's length to the tool's own name.


class McpToolbox:
    is_shared = False

    def __init__(self, agent: AgentSettings, settings: Settings) -> None:
        self.scripts: list[Path] = []
        self._servers: list[tuple[str, Address | list[str]]] = []  # Each server follows its label.
        folder = Path(settings.folder)
        for server in agent.mcp_servers:
            url, headers = parsers.mcp_address(server)
            label = "the MCP server"
            if len(agent.mcp_servers) > 1:
                label += f" '{one_line(url.partition('?')[0] or server)}'"
            if url:
                expanded = expand_headers(agent.mcp_headers | headers, agent.env)
                self._servers.append((label, Address(str(checked_url(url, "--mcp")), expanded)))
                continue
            words = parsers.command(server, "--mcp")
            if not words:
                raise PassgridError("--mcp is empty", "Give the server's command or address.")
            self.scripts += [folder / word for word in words if is_script(word, folder)]
            self._servers.append((label, locate(words, settings)))
        usual_keys = {name for dialect in DIALECTS.values() for name in dialect.KEY_VARIABLES}
        # `--env` hands one over on purpose.
        self._withheld = (usual_keys | credential_variables(settings)) - agent.env.keys()

    async def open(self, sandbox: Sandbox) -> Tools:
        connections = []
        for label, server in self._servers:
            reached = server if isinstance(server, Address) else self._process(server, sandbox)
            connections.append(Connection(reached, label, sandbox))
            sandbox.on_close.append(connections[-1].close)
        with sandbox.clock.paused():
            for connection in connections:
                await connection.wait_until_ready()
        return _McpTools(connections)

    def _process(self, command: list[str], sandbox: Sandbox) -> StdioServerParameters:
        (program, *arguments), env = sandbox.start_of(placeholders.to_argv(command, sandbox.lookup))
        env = {name: value for name, value in env.items() if name not in self._withheld}
        folder = sandbox.working_folder()
        return StdioServerParameters(command=program, args=arguments, env=env, cwd=folder)


class _Route(NamedTuple):
    """A route leads from the name that the model knows to the real tool."""

    connection: Connection
    name: str
    argument_names: dict[str, str]  # This maps each renamed argument to its real name.


class _McpTools:
    """This class joins the tools of all servers in one list, under names that providers take."""

    def __init__(self, connections: list[Connection]) -> None:
        self.instructions = "\n\n".join(filter(None, (each.instructions for each in connections)))
        self.specs: list[ToolSpec] = []
        self._connections = connections
        # A tool keeps its name for the whole trial, even once it is withdrawn.
        self._names: dict[tuple[Connection, str], str] = {}
        self._routes: dict[str, _Route] = {}
        self._offer()

    async def refresh(self) -> None:
        before = [connection.tools for connection in self._connections]
        for connection in self._connections:
            await connection.refresh()
        if before != [connection.tools for connection in self._connections]:
            self._offer()

    def real_call(self, call: ToolCall) -> ToolCall:
        route = self._routes.get(call.name)
        if route is None:
            return call
        arguments = call.arguments
        if isinstance(arguments, dict):
            arguments = {route.argument_names.get(key, key): arguments[key] for key in arguments}
        return replace(call, name=route.name, arguments=arguments)

    def writes(self, name: str) -> bool | None:
        route = self._routes.get(name)
        tool = route.connection.tools.get(route.name) if route else None
        only_reads = tool.annotations.read_only_hint if tool and tool.annotations else None
        return None if only_reads is None else not only_reads

    async def call(self, call: ToolCall, sandbox: Sandbox) -> ToolResult:
        await self.refresh()  # An earlier call of the same reply may have added or withdrawn it.
        names = [spec.name for spec in self.specs]
        # Prompts and a server's instructions speak of a tool by its real name.
        meant = [name for name in names if self._routes[name].name == call.name]
        if call.name not in names and len(meant) == 1:
            call = replace(call, name=meant[0])
        if refusal := refusal_of(call, names):
            return refusal
        return await self._routes[call.name].connection.call(self.real_call(call))

    def _offer(self) -> None:
        self._name_new_tools()
        self.specs = []
        for connection in self._connections:
            for tool in connection.tools.values():
                name = self._names[connection, tool.name]
                schema, argument_names = with_fitted_arguments(fitted_schema(tool.input_schema))
                self.specs.append(ToolSpec(name, tool.description or tool.title or "", schema))
                self._routes[name] = _Route(connection, tool.name, argument_names)

    def _name_new_tools(self) -> None:
        tools = [(each, name) for each in self._connections for name in each.tools]
        servers_with = Counter(name for _, name in tools)
        # A name that needs no change is not lost to one that was changed into it.
        for connection, name in sorted(tools, key=lambda tool: fitted_name(tool[1]) != tool[1]):
            if (connection, name) not in self._names:
                wanted = name if servers_with[name] == 1 else f"{self._prefix(connection)}_{name}"
                self._names[connection, name] = fitted_name(wanted, self._names.values())

    def _prefix(self, connection: Connection) -> str:
        """Return the server's own name, with its position if another server shares the name."""
        names = [each.name[:_LONGEST_PREFIX] or "server" for each in self._connections]
        place = self._connections.index(connection)
        return names[place] if names.count(names[place]) == 1 else f"{names[place]}{place + 1}"
