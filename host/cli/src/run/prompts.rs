//! How an elicitation is put to the person at the terminal, and how their line is understood.

use serde_json::json;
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
    screen.line(
        Style::Asking,
        &format!("{}{}", asker.map(|asker| format!("[{asker}] ")).unwrap_or_default(), ask.message),
    );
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

/// None if it must be asked again.
pub(super) fn understand(ask: &Ask, line: &str) -> Option<Answer> {
    let accept = |content| Answer { content, ..Answer::new(Action::Accept) };
    let line = line.trim();
    Some(match (ask.kind, line.to_lowercase().as_str()) {
        (ElicitationKind::Question, "") => Answer::new(Action::Decline),
        (ElicitationKind::Question, _) => {
            let option = line.parse::<usize>().ok().and_then(|number| ask.options.get(number.checked_sub(1)?));
            accept(Some(json!({ "answer": option.map_or(line, String::as_str) })))
        }
        (_, "") => return None,
        (_, "n" | "no") => Answer::new(Action::Decline),
        (ElicitationKind::Approval, "y" | "yes") => accept(None),
        (ElicitationKind::Approval, "a" | "always") => accept(Some(json!({ "scope": "session" }))),
        (ElicitationKind::Approval, _) => Answer { message: Some(line.into()), ..Answer::new(Action::Decline) },
        _ => accept(Some(serde_json::from_str(line).unwrap_or(line.into()))),
    })
}
