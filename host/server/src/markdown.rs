//! Markdown as steps that build a page's elements, so that the console needs no parser and handles no HTML.
//!
//! HTML in the text stays text. An image becomes a link, because fetching it would tell its host whatever a model
//! put in the URL.

use axum::Json;
use pulldown_cmark::{Alignment, CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::ApiError;
use crate::extract::Body;
use crate::openapi::lists::Parsed;
use crate::routes::List;

const MAX_TEXTS: usize = 1000;
/// The rest of a longer text is shown as it was written.
const MAX_PARSED_BYTES: usize = 256 << 10;
const HEADINGS: [&str; 6] = ["h3", "h3", "h4", "h5", "h6", "h6"];

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Texts {
    #[schema(max_items = 1000)]
    texts: Vec<String>,
}

/// Some text, an element that opens, or null to close the innermost.
#[derive(Debug, PartialEq, Serialize, ToSchema)]
#[serde(untagged)]
pub(crate) enum Step {
    Text(String),
    Open {
        tag: &'static str,
        /// A link's URL, a code block's language, a list's first number or a cell's alignment.
        #[serde(skip_serializing_if = "Option::is_none")]
        detail: Option<String>,
    },
    Close,
}

/// Parse Markdown for the console
///
/// Only the server's own console should call it: its reply changes with the console.
#[utoipa::path(
    post, path = "/v1/markdown", tag = "server",
    request_body = Texts,
    responses((status = OK, description = "The steps for each text", body = Parsed)),
)]
pub(crate) async fn parse_markdown(Body(Texts { texts }): Body<Texts>) -> Result<Json<List<Vec<Step>>>, ApiError> {
    if texts.len() > MAX_TEXTS {
        return Err(ApiError::bad_request(format!("a request takes at most {MAX_TEXTS} texts. Send fewer.")));
    }
    let parsed = tokio::task::spawn_blocking(move || texts.iter().map(|text| steps(text)).collect()).await;
    Ok(Json(List { data: parsed.map_err(|_| ApiError::bad_request("the text cannot be parsed"))? }))
}

fn open(tag: &'static str) -> Step {
    Step::Open { tag, detail: None }
}

fn steps(text: &str) -> Vec<Step> {
    let (text, rest) = text.split_at(text.floor_char_boundary(MAX_PARSED_BYTES));
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut steps, mut table) = (Vec::new(), Table::default());
    for event in Parser::new_ext(text, options) {
        match event {
            Event::Start(Tag::Image { link_type, dest_url, .. }) => {
                steps.extend([link(link_type, &dest_url), Step::Text("Image: ".into())])
            }
            Event::Start(tag) => steps.push(element(tag, &mut table)),
            Event::End(end) => {
                table.is_in_head &= end != TagEnd::TableHead;
                steps.push(Step::Close);
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => steps.push(Step::Text(text.into())),
            Event::Code(code) => steps.extend([open("code"), Step::Text(code.into()), Step::Close]),
            Event::SoftBreak | Event::HardBreak => steps.extend([open("br"), Step::Close]),
            Event::Rule => steps.extend([open("hr"), Step::Close]),
            Event::TaskListMarker(is_done) => steps.push(Step::Text(if is_done { "☑ " } else { "☐ " }.into())),
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }
    if !rest.is_empty() {
        steps.extend([open("pre"), Step::Text(rest.into()), Step::Close]);
    }
    steps
}

#[derive(Default)]
struct Table {
    columns: Vec<Alignment>,
    column: usize,
    is_in_head: bool,
}

fn element(tag: Tag, table: &mut Table) -> Step {
    match tag {
        Tag::Paragraph => open("p"),
        Tag::Heading { level, .. } => open(HEADINGS[level as usize - 1]),
        Tag::BlockQuote(_) => open("blockquote"),
        Tag::CodeBlock(CodeBlockKind::Fenced(language)) => Step::Open { tag: "pre", detail: Some(language.into()) },
        Tag::CodeBlock(_) | Tag::HtmlBlock => open("pre"),
        Tag::List(Some(first)) => Step::Open { tag: "ol", detail: Some(first.to_string()) },
        Tag::List(None) => open("ul"),
        Tag::Item => open("li"),
        Tag::Table(columns) => {
            *table = Table { columns, column: 0, is_in_head: true };
            open("table")
        }
        Tag::TableHead | Tag::TableRow => {
            table.column = 0;
            open("tr")
        }
        Tag::TableCell => {
            table.column += 1;
            let detail = match table.columns.get(table.column - 1) {
                Some(Alignment::Center) => Some("center".into()),
                Some(Alignment::Right) => Some("right".into()),
                _ => None,
            };
            Step::Open { tag: if table.is_in_head { "th" } else { "td" }, detail }
        }
        Tag::Emphasis => open("em"),
        Tag::Strong => open("strong"),
        Tag::Strikethrough => open("del"),
        Tag::Link { link_type, dest_url, .. } => link(link_type, &dest_url),
        _ => open("span"),
    }
}

/// Any other address could run a script, or lead to one of the server's own routes.
fn link(kind: LinkType, url: &str) -> Step {
    let url = if kind == LinkType::Email { format!("mailto:{url}") } else { url.into() };
    match ["https://", "http://", "mailto:"].iter().any(|scheme| url.starts_with(scheme)) {
        true => Step::Open { tag: "a", detail: Some(url) },
        false => open("span"),
    }
}
