//! Writes a session's whole log as a document, a page of events at a time.

use futures_util::stream::{self, Stream, StreamExt};
use pulldown_cmark::Parser;
use serde::Deserialize;
use tidewell_core::*;
use utoipa::ToSchema;

use super::Snapshot;
use crate::error::{Error, Result};
use crate::host::Host;

const PAGE: usize = 500;

/// What to export a session as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExportFormat {
    /// For people.
    #[default]
    #[serde(alias = "md")]
    Markdown,
    /// `{session, events}`: the snapshot, and every stored event.
    Json,
}

impl Host {
    /// The pieces of the document, as the session stands now.
    pub async fn export(
        &self,
        id: &SessionId,
        format: ExportFormat,
    ) -> Result<impl Stream<Item = Result<String>> + use<>> {
        let (host, session) = (self.clone(), self.session(id).await?);
        let (head, tail) = match format {
            ExportFormat::Json => (format!("{{\"session\":{},\"events\":[", to_json(&session)), "\n]}\n"),
            ExportFormat::Markdown => (heading(&session), ""),
        };
        let Snapshot { id, last_seq, .. } = session;
        let pages = stream::try_unfold(Some(0), move |after| {
            let (host, id) = (host.clone(), id.clone());
            async move {
                let Some(after) = after.filter(|after| *after < last_seq) else { return Ok::<_, Error>(None) };
                let page = host.events(&id, after, PAGE.min((last_seq - after) as usize)).await?;
                let write = |event: &Event| match format {
                    ExportFormat::Json => {
                        format!("{}\n{}", if event.seq == Some(1) { "" } else { "," }, to_json(event))
                    }
                    ExportFormat::Markdown => markdown(&event.body).map_or_default(|text| format!("\n{text}\n")),
                };
                Ok(Some((page.data.iter().map(write).collect(), page.next)))
            }
        });
        Ok(stream::iter([Ok(head)]).chain(pages).chain(stream::iter([Ok(tail.into())])))
    }
}

fn heading(Snapshot { id, agent, title, created, tree_usage, .. }: &Snapshot) -> String {
    let Usage { input_tokens, output_tokens, cost_usd, .. } = tree_usage;
    let (title, agent) = (plain(title.as_deref().unwrap_or(id.as_str())), plain(agent));
    let cost = cost_usd.map_or_default(|usd| format!(", ${usd:.4}"));
    format!("# {title}\n\nAgent {agent}, from {created:.0}. {input_tokens} tokens in and {output_tokens} out{cost}.\n")
}

fn markdown(event: &EventBody) -> Option<String> {
    let aside = |text: String| format!("*{}*", plain(&text));
    Some(match event {
        EventBody::MessageAccepted { message } => {
            let who = if matches!(message.origin, Origin::User | Origin::FollowUp) { "User" } else { "System" };
            let message = Message::from(message.content.clone());
            let images = message.blocks.iter().filter(|block| matches!(block.content, Content::Image { .. })).count();
            format!("## {who}\n\n{}{}", quoted(&message.text()), "\n\n*An image.*".repeat(images))
        }
        EventBody::TextCompleted { text } => format!("## Assistant\n\n{}", quoted(text)),
        EventBody::ToolStarted { name, arguments, .. } => {
            format!("**Call to {}**\n\n{}", plain(name), fenced(&format!("{arguments:#}")))
        }
        EventBody::ToolCompleted { name, status, output, .. } => {
            format!("**Result of {}: {}**\n\n{}", plain(name), plain(&status.to_string()), fenced(output))
        }
        EventBody::ElicitationRequested { elicitation } => format!("**Asked**\n\n{}", quoted(&elicitation.ask.message)),
        EventBody::ElicitationResolved { outcome, .. } => aside(format!("That was {outcome}.")),
        EventBody::GateDecided(GateDecision { gate, removed, .. }) if !removed.is_empty() => {
            let reasons: Vec<_> = removed.iter().map(|removal| removal.reason.as_str()).collect();
            aside(format!("The {gate} gate objected: {}.", reasons.join("; ")))
        }
        EventBody::ModelFallback { to, .. } | EventBody::AttemptStarted { model: to, parent_attempt: Some(_), .. } => {
            aside(format!("The model {to} took over."))
        }
        EventBody::HistoryCompacted { .. } => {
            aside("From here on, the model saw a summary of the earlier messages.".into())
        }
        EventBody::SessionForked { from } => aside(format!("Forked from {from}.")),
        EventBody::TurnFailed { error, .. } => aside(format!("The turn failed: {error}")),
        EventBody::TurnCancelled { .. } => aside("The turn was cancelled.".into()),
        _ => return None,
    })
}

/// One line, in which nothing is markup.
fn plain(text: &str) -> String {
    let escape = |c: char| if "\\`*_[]<>&#~|!".contains(c) { format!("\\{c}") } else { c.into() };
    text.split_whitespace().collect::<Vec<_>>().join(" ").chars().map(escape).collect()
}

/// A message keeps its Markdown, inside a quotation that it cannot end. One with HTML or an image, which a viewer would
/// run or fetch, is shown as it was written instead.
fn quoted(text: &str) -> String {
    let quotation = format!("> {}", text.replace("\r\n", "\n").replace(['\r', '\n'], "\n> "));
    let is_html = |event| matches!(event, pulldown_cmark::Event::Html(_) | pulldown_cmark::Event::InlineHtml(_));
    if text.contains("![") || Parser::new(&quotation).any(is_html) { fenced(text) } else { quotation }
}
