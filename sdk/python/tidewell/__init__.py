"""Helpers for Tidewell plugins. `wit` holds the contract itself, generated from the WIT."""

import json
from collections.abc import Mapping, Sequence

from wit.imports.tidewell.plugin_v0_1 import types


def manifest(
    name: str,
    version: str,
    description: str,
    settings_schema: Mapping[str, object] | None = None,
    capabilities: Sequence[types.Capability] = (),
) -> types.Manifest:
    """What `describe` returns. Python looks for variables and files on its own, and is told that there are none."""
    schema = None if settings_schema is None else json.dumps(settings_schema)
    return types.Manifest(name, version, description, schema, [types.Capability_EmptyEnvironment(), *capabilities])


def user_message(text: str) -> types.Message:
    """A message from the user that holds only `text`."""
    return types.Message(types.Role.USER, [types.Block(types.Content_Text(text), None)])


def text_of(message: types.Message) -> str:
    """The text blocks, joined."""
    return "".join(block.content.value for block in message.blocks if isinstance(block.content, types.Content_Text))


def tool_calls_of(message: types.Message) -> list[types.ToolCall]:
    """The tool calls, in order."""
    return [block.content.value for block in message.blocks if isinstance(block.content, types.Content_ToolCall)]


def tool_results_of(message: types.Message) -> list[types.ToolResult]:
    """The tool results, in order."""
    return [block.content.value for block in message.blocks if isinstance(block.content, types.Content_ToolResult)]


def usage(input_tokens: int, output_tokens: int, cache_read: int = 0, cache_creation: int = 0) -> types.Usage:
    """One call's usage. `input_tokens` leaves out the cached ones."""
    context = input_tokens + output_tokens + cache_read + cache_creation
    return types.Usage(input_tokens, output_tokens, context, cache_read, cache_creation)
