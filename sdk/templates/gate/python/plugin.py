"""Blanks whatever looks like an API key, before anyone sees the message."""

import json
import re

import tidewell
from wit.exports.tidewell.plugin_v0_1 import GateGuest, gate_guest
from wit.exports.tidewell.plugin_v0_1.gate_guest import Draft, Next_Accept, Removal, Screening, Screening_Hold, Verdict
from wit.imports.tidewell.plugin_v0_1 import gate_host as host
from wit.imports.tidewell.plugin_v0_1.types import Manifest

SETTINGS = {"additionalProperties": False, "properties": {"prefixes": {"type": "array", "items": {"type": "string"}}}}
# A shorter word, such as `sk-learn`, is no key.
LONG_WORD = re.compile(r"[A-Za-z0-9_-]{20,}")


@gate_guest.guest
class Gate(GateGuest):
    def describe(self) -> Manifest:
        return tidewell.manifest("my-plugin", "0.1.0", "my-description", SETTINGS)

    def screen(self, more: str) -> Screening:
        """Only a gate that declares `Capability_Screening` is shown the text as it arrives."""
        return Screening_Hold(0)

    def judge(self, draft: Draft) -> Verdict:
        prefixes = tuple(json.loads(host.settings()).get("prefixes", ["sk-", "ghp_", "AKIA"]))
        text = LONG_WORD.sub(lambda word: "[redacted]" if word[0].startswith(prefixes) else word[0], draft.text)
        if text == draft.text:
            return Verdict(replacement=None, removed=[], evidence=[], next=Next_Accept())
        # Clients see the reason, so it must not repeat what was removed.
        removed = [Removal(kind="secret", reason="it looked like a key")]
        return Verdict(replacement=text, removed=removed, evidence=[], next=Next_Accept())
