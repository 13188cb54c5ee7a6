"""Sends the model back if it changed code in this turn and ran nothing afterwards."""

import json

import tidewell
from wit.exports.tidewell.plugin_v0_1 import GateGuest, gate_guest
from wit.exports.tidewell.plugin_v0_1.gate_guest import (
    Draft,
    Next_Accept,
    Next_Repair,
    Screening,
    Screening_Clear,
    Verdict,
)
from wit.imports.tidewell.plugin_v0_1 import gate_host as host
from wit.imports.tidewell.plugin_v0_1.types import Capability_Screening, Manifest

SETTINGS = {"additionalProperties": False, "properties": {"endings": {"type": "array", "items": {"type": "string"}}}}


@gate_guest.guest
class Gate(GateGuest):
    shown = 0

    def describe(self) -> Manifest:
        description = "Has the model run something after it changes code"
        return tidewell.manifest("run-after-edit", "0.1.0", description, SETTINGS, [Capability_Screening()])

    def screen(self, more: str) -> Screening:
        """The verdict only ever adds to the message, so all of it can stream. The offset is in bytes."""
        self.shown += len(more.encode())
        return Screening_Clear(self.shown)

    def judge(self, draft: Draft) -> Verdict:
        untried = ", ".join([] if draft.interim else untried_files())
        if not untried:
            return Verdict(replacement=None, removed=[], evidence=[], next=Next_Accept())
        # The replacement goes out if the repair does not help.
        warning = f"{draft.text}\n\nNothing was run after the change to {untried}."
        repair = Next_Repair(f"You changed {untried}. Run it, or its tests, and then answer again.")
        return Verdict(replacement=warning, removed=[], evidence=[], next=repair)


def untried_files() -> list[str]:
    endings = tuple(json.loads(host.settings()).get("endings", [".py", ".js", ".ts", ".rs", ".go"]))
    files: set[str] = set()
    for receipt in host.receipts():
        match receipt.effect:
            case host.Effect_Wrote(path) if receipt.this_turn and path.endswith(endings):
                files.add(path)
            case host.Effect_Ran():
                files.clear()
    return sorted(files)
