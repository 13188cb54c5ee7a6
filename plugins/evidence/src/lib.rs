//! The default gate. It takes out each statement that claims work which no receipt supports.
//!
//! [`reading`] finds what the text claims, [`record`] works out what the receipts show, and [`support`] compares the
//! two. Wherever either is unclear the statement stays: cutting a true one is the worse mistake.

mod reading;
mod record;
mod screen;
mod support;
#[cfg(test)]
mod tests;
mod verdict;

use tidewell_sdk::Capability;
use tidewell_sdk::gate::{self, Draft, Gate, Screening, Verdict};
use verdict::judge;

#[derive(Default)]
struct Evidence(screen::Screen);

impl Gate for Evidence {
    const SETTINGS_SCHEMA: Option<&str> = Some(r#"{"type": "object", "additionalProperties": false}"#);

    fn capabilities() -> Vec<Capability> {
        // Reasoning is shown as a model's working, and not as its report.
        vec![Capability::Screening, Capability::UngatedReasoning]
    }

    fn screen(&mut self, more: &str) -> Screening {
        self.0.push(more)
    }

    fn judge(&mut self, draft: &Draft) -> Result<Verdict, String> {
        Ok(if self.0.has_cleared(&draft.text) {
            Verdict::release()
        } else {
            judge(&draft.request, &draft.text, gate::latest_receipts)
        })
    }
}

tidewell_sdk::export_gate!(Evidence);
