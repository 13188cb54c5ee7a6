"""A tool loop that notices when the model goes round in circles.

Write it as plain blocking code: the host carries a turn across approvals and restarts. A host call that fails raises
`Err`; let it pass, and the turn fails with its code.
"""

import json

import tidewell
from wit.exports.tidewell.plugin_v0_1 import HarnessGuest, harness_guest
from wit.exports.tidewell.plugin_v0_1.harness_guest import Turn
from wit.imports.tidewell.plugin_v0_1 import harness_host as host
from wit.imports.tidewell.plugin_v0_1.types import Manifest

SETTINGS = {"additionalProperties": False, "properties": {"max_repeats": {"type": "integer", "minimum": 1}}}
GO_ON = host.ModelRequest(
    model=None, instructions=None, history=True, messages=[], tools=None, options=None, hidden=False
)


@harness_guest.guest
class Harness(HarnessGuest):
    def describe(self) -> Manifest:
        return tidewell.manifest("my-plugin", "0.1.0", "my-description", SETTINGS)

    def run_turn(self, turn: Turn) -> None:
        max_repeats = json.loads(turn.settings).get("max_repeats", 3)
        last: list[tuple[str, str]] = []
        repeats = 0
        while True:
            calls = tidewell.tool_calls_of(host.call_model(GO_ON).message)
            work = [(call.name, call.arguments) for call in calls]
            last, repeats = work, repeats + 1 if work == last else 1
            if calls:
                if repeats > max_repeats:
                    host.emit(f"I stopped, because I kept calling {calls[0].name} in the same way.")
                    return
                host.call_tools(calls)
            if not host.take_steering(0) and not calls:
                return

    def shutdown(self) -> None:
        pass
