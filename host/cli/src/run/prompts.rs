//! How an elicitation is put to the person at the terminal.

use tidewell_core::*;

use super::screen::{Screen, Style};

const DIFF_LINES: usize = 200;

/// `asker` names the sub-agent, if it is one that asks.
pub(super) fn present(ask: &Ask, asker: Option<&str>, screen: &mut Screen) {
    let diff: Vec<_> = ask.diff.iter().flat_map(|diff| diff.lines()).collect();
    for line in diff.iter().take(DIFF_LINES) {
        let style = match line.as_bytes().first() {
            Some(b'+') => Style::Added,
            Some(b'-') => Style::Trouble,
            _ => Style::Quiet,
        };
        screen.line(style, line);
    }
    if diff.len() > DIFF_LINES {
        screen.line(Style::Quiet, &format!("… and {} more lines", diff.len() - DIFF_LINES));
    }
    screen.line(Style::Asking, &format!("{}{}", asker.map_or_default(|asker| format!("[{asker}] ")), ask.message));
    for (number, option) in (1..).zip(&ask.options) {
        screen.line(Style::Plain, &format!("  {number}. {option}"));
    }
    if let Some(schema) = &ask.schema {
        screen.line(Style::Quiet, &format!("It takes JSON that fits {schema}"));
    }
    screen.prompt(match ask.kind {
        ElicitationKind::Approval => "[y]es, [a]lways in this session, [n]o, or say what to do instead: ",
        ElicitationKind::Question if ask.options.is_empty() => "Your answer, or Enter to skip: ",
        ElicitationKind::Question => "A number, your own answer, or Enter to skip: ",
        ElicitationKind::Form | ElicitationKind::Tool => "Your answer, or [n]o: ",
    });
}
