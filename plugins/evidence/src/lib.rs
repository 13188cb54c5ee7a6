//! The default gate. It takes out each statement which says that a file was written, unless a receipt shows it.

mod claim;
mod screen;
mod statement;
#[cfg(test)]
mod tests;

use tidewell_sdk::Capability;
use tidewell_sdk::gate::{self, Draft, Effect, Gate, Receipt, Removal, Screening, Verdict};

#[derive(Default)]
struct Evidence(screen::Screen);

impl Gate for Evidence {
    const SETTINGS_SCHEMA: Option<&str> = Some(r#"{"type": "object", "additionalProperties": false}"#);

    fn capabilities() -> Vec<Capability> {
        vec![Capability::Screening]
    }

    fn screen(&mut self, more: &str) -> Screening {
        self.0.push(more)
    }

    fn judge(&mut self, draft: &Draft) -> Result<Verdict, String> {
        Ok(judge(&draft.request, &draft.text, gate::receipts))
    }
}

fn judge(request: &str, text: &str, receipts: impl FnOnce() -> Vec<Receipt>) -> Verdict {
    if !claim::words(text).any(|word| claim::is_change_verb(word.text)) {
        return Verdict::release();
    }
    let claims = claim::find(text, &statement::split(text));
    if claims.is_empty() {
        return Verdict::release();
    }
    let receipts = receipts();
    if claim::asks_for_fiction(request) && !receipts.iter().any(|receipt| receipt.this_turn) {
        return Verdict::release();
    }

    let (mut cuts, mut unwritten, mut evidence) = (Vec::new(), Vec::new(), Vec::new());
    for claim in claims {
        let support = |path| receipts.iter().rev().find(|receipt| supports(&receipt.effect, path));
        let missing: Vec<_> = claim.needs.iter().filter(|any| any.iter().all(|path| support(path).is_none())).collect();
        if missing.is_empty() {
            evidence.extend(claim.needs.iter().flatten().filter_map(|path| Some(support(path)?.call.clone())));
        } else {
            cuts.push(claim.statement);
            unwritten.extend(missing.iter().map(|any| any[0]));
        }
    }
    evidence.sort();
    evidence.dedup();
    if cuts.is_empty() {
        return Verdict { evidence, ..Verdict::release() };
    }
    unwritten.sort();
    unwritten.dedup();
    let removed = unwritten.iter().map(|path| Removal { kind: "file".into(), reason: format!("no tool wrote {path}") });
    let note = format!("Not verified: no tool wrote `{}`.", unwritten.join("`, `"));
    let kept = statement::cut(text, &cuts);
    let text = if kept.trim().is_empty() { note } else { format!("{}\n\n{note}", kept.trim_end()) };
    Verdict { evidence, ..Verdict::replace(text, removed.collect()) }
}

fn supports(effect: &Effect, claimed: &str) -> bool {
    let ends_with =
        |long: &str, short: &str| long.strip_suffix(short).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'));
    let claimed = claimed.trim_start_matches("./");
    match effect {
        // People shorten a path to its last parts, and models give the workspace's absolute path.
        Effect::Wrote(path) => {
            ends_with(path, claimed) || (claimed.starts_with(['/', '~']) && ends_with(claimed, path))
        }
        // Its receipt does not say which files a command wrote, and cutting a true statement is the worse mistake.
        Effect::Ran(_) => true,
        Effect::Read(_) | Effect::Other(_) => false,
    }
}

tidewell_sdk::export_gate!(Evidence);
