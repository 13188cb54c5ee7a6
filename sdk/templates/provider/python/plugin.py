"""Talks to Ollama's own chat API, which streams one JSON object a line."""

import json

import tidewell
from tidewell import http
from wit.exports.tidewell.plugin_v0_1 import ProviderGuest, provider_guest
from wit.exports.tidewell.plugin_v0_1.provider_guest import ErrorKind_InvalidResponse, ErrorKind_Unavailable, Request
from wit.imports.tidewell.plugin_v0_1 import provider_host as host
from wit.imports.tidewell.plugin_v0_1 import types


@provider_guest.guest
class Provider(ProviderGuest):
    def describe(self) -> types.Manifest:
        # The host adds the model's key to each request, if it has one. The plugin never sees it.
        capabilities = [types.Capability_BearerCredential()]
        return tidewell.manifest("my-plugin", "0.1.0", "my-description", capabilities=capabilities)

    def complete(self, request: Request) -> types.StopReason:
        system = [{"role": "system", "content": request.instructions}] if request.instructions else []
        body = {
            "model": request.model,
            "messages": [*system, *map(encode_message, request.messages)],
            "tools": [encode_tool(tool) for tool in request.tools],
            "options": parse(request.options),
        }
        response = http.post_json(f"{request.base_url}/api/chat", body)
        response.raise_for_status()

        calls = 0
        for line in response.lines():
            try:
                event = json.loads(line)
            except ValueError as cause:
                raise http.error(ErrorKind_InvalidResponse(), f"the reply is not JSON: {cause}") from None
            if "error" in event:
                raise http.error(ErrorKind_Unavailable(), str(event["error"]))
            message = event.get("message", {})
            host.emit([host.Delta_Text(message.get("content", ""))])
            for call in message.get("tool_calls") or []:
                # The host makes up an id for a call that has none.
                start = host.CallStart(id="", name=call["function"]["name"])
                arguments = host.CallArguments(call=calls, text=json.dumps(call["function"]["arguments"]))
                host.emit([host.Delta_ToolCall(start), host.Delta_Arguments(arguments)])
                calls += 1
            if event.get("done"):
                read, written = event.get("prompt_eval_count", 0), event.get("eval_count", 0)
                host.emit([host.Delta_Usage(types.Usage(read, written, read + written, 0, 0))])
                is_cut = event.get("done_reason") == "length"
                return types.StopReason_Length() if is_cut else types.StopReason_Finished()
        # A reply that was cut off must not pass for a whole one.
        raise http.error(ErrorKind_Unavailable(), "the reply broke off")


def encode_message(message: types.Message) -> dict[str, object]:
    if results := tidewell.tool_results_of(message):
        return {"role": "tool", "content": results[0].output}
    calls = [
        {"function": {"name": call.name, "arguments": parse(call.arguments)}}
        for call in tidewell.tool_calls_of(message)
    ]
    return {"role": message.role.name.lower(), "content": tidewell.text_of(message), "tool_calls": calls}


def encode_tool(tool: types.Tool) -> dict[str, object]:
    function = {"name": tool.name, "description": tool.description, "parameters": parse(tool.parameters)}
    return {"type": "function", "function": function}


def parse(text: str) -> object:
    """Another model's tool arguments may be in history, and may not be JSON."""
    try:
        return json.loads(text)
    except ValueError:
        return {}
