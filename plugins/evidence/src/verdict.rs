//! Cuts the claims that are not supported, and says why.

use std::collections::BTreeSet;

use tidewell_sdk::gate::{self, Next, Receipt, Removal, Verdict};

use crate::reading::{self, Assertion, Claim, Purpose};
use crate::record::Record;
use crate::support;

/// How many reasons the note under an answer gives.
const NOTED: usize = 8;
/// How many receipts are read at first, and how many times more if those do not settle it.
const RECENT: u32 = 32;

pub(crate) fn judge(request: &str, text: &str, latest_receipts: impl Fn(u32) -> Vec<Receipt>) -> Verdict {
    let assertions = reading::assertions(text);
    if assertions.is_empty() {
        return Verdict::release();
    }
    let mut count = RECENT;
    let receipts = loop {
        match latest_receipts(count) {
            receipts if receipts.len() < count as usize || are_enough(&receipts, &assertions) => break receipts,
            _ => count = count.saturating_mul(RECENT),
        }
    };
    let has_worked =
        receipts.iter().any(|receipt| receipt.this_turn && !matches!(receipt.effect, gate::Effect::Read(_)));
    let purpose = if has_worked { Purpose::Work } else { Purpose::of(request) };
    let record = Record::new(&receipts);

    let (mut cuts, mut faults, mut evidence) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for assertion in assertions.into_iter().filter(|assertion| purpose.is_accountable(assertion)) {
        let (supported, unsupported): (Vec<_>, Vec<_>) =
            assertion.claims.iter().map(|claim| support::find(claim, &record)).partition(Result::is_ok);
        if unsupported.is_empty() {
            evidence.extend(supported.into_iter().flatten().flatten());
        } else {
            cuts.push(assertion.range);
            faults.extend(unsupported.into_iter().filter_map(Result::err));
        }
    }
    let evidence = evidence.into_iter().map(Into::into).collect();
    if cuts.is_empty() {
        return Verdict { evidence, ..Verdict::release() };
    }

    let reasons: Vec<_> = faults.iter().map(|(_, reason)| reason.as_str()).take(NOTED).collect();
    let reasons = reasons.join("; ") + if faults.len() > NOTED { "; and more" } else { "" };
    let kept = reading::cut(text, &cuts);
    let gap = if kept.trim().is_empty() { "" } else { "\n\n" };
    let feedback = format!(
        "Your last message claims work that the record of your tool calls does not support: {reasons}. \
         Do that work now if you can. Then answer again, and say only what the record shows."
    );
    let removed = faults.into_iter().map(|(kind, reason)| Removal { kind: kind.into(), reason }).collect();
    let text = format!("{}{gap}Not verified: {reasons}.", kept.trim_end());
    Verdict { evidence, next: Next::Repair(feedback), ..Verdict::replace(text, removed) }
}

/// Whether they support every claim, whatever came before them. An earlier check that failed could contradict a pass,
/// unless the sources have changed since.
fn are_enough(latest: &[Receipt], assertions: &[Assertion]) -> bool {
    let record = Record::new(latest);
    let spans_a_change = record.runs().any(|(_, run)| run.stale);
    let is_settled =
        |claim| (spans_a_change || matches!(claim, &Claim::File(_))) && support::find(claim, &record).is_ok();
    assertions.iter().flat_map(|assertion| &assertion.claims).all(is_settled)
}
