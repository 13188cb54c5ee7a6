//! Splits Markdown into the statements that its author makes: sentences, outside code blocks and quotations.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use unicode_segmentation::UnicodeSegmentation;

pub(crate) struct Statement {
    pub(crate) range: Range<usize>,
    /// Whether it is the first sentence of a list item.
    pub(crate) opens_item: bool,
    pub(crate) in_list: bool,
}

/// Text with no block boundary in it.
struct Run {
    range: Range<usize>,
    code_spans: Vec<Range<usize>>,
}

pub(crate) fn split(text: &str) -> Vec<Statement> {
    let (mut statements, mut run) = (Vec::new(), None::<Run>);
    let (mut quoted, mut lists, mut opens_item) = (0, 0, false);
    for (event, range) in Parser::new_ext(text, Options::ENABLE_TASKLISTS).into_offset_iter() {
        if is_inline(&event) {
            if quoted == 0 {
                let run = run.get_or_insert(Run { range: range.clone(), code_spans: Vec::new() });
                run.range.end = run.range.end.max(range.end);
                run.code_spans.extend(matches!(event, Event::Code(_)).then_some(range));
            }
            continue;
        }
        for range in run.take().map(|run| sentences(text, &run)).unwrap_or_default() {
            statements.push(Statement { range, opens_item: std::mem::take(&mut opens_item), in_list: lists > 0 });
        }
        match event {
            Event::Start(Tag::CodeBlock(_) | Tag::BlockQuote(_)) => quoted += 1,
            Event::End(TagEnd::CodeBlock | TagEnd::BlockQuote(_)) => quoted -= 1,
            Event::Start(Tag::List(_)) => lists += 1,
            Event::End(TagEnd::List(_)) => lists -= 1,
            Event::Start(Tag::Item) => opens_item = true,
            _ => {}
        }
    }
    statements
}

fn is_inline(event: &Event) -> bool {
    match event {
        Event::Start(tag) => matches!(tag, Tag::Emphasis | Tag::Strong | Tag::Link { .. } | Tag::Image { .. }),
        Event::End(tag) => matches!(tag, TagEnd::Emphasis | TagEnd::Strong | TagEnd::Link | TagEnd::Image),
        Event::Text(_) | Event::Code(_) | Event::InlineHtml(_) | Event::SoftBreak | Event::HardBreak => true,
        _ => false,
    }
}

fn sentences(text: &str, run: &Run) -> Vec<Range<usize>> {
    // The splitter sees a copy of the same length, in which code is one capitalised word and wrapped lines are joined.
    let start = run.range.start;
    let mut masked = text.as_bytes()[run.range.clone()].to_vec();
    for span in &run.code_spans {
        masked[span.start - start..span.end - start].fill(b'X');
    }
    for at in (1..masked.len()).rev() {
        match (masked[at - 1], masked[at]) {
            (b'\r' | b'\n', b'a'..=b'z' | b' ') => masked[at - 1] = b' ',
            (b'.', b'A'..=b'Z' | b'/') => masked[at - 1] = b'x',
            _ => {}
        }
    }
    let masked = String::from_utf8(masked).expect("only whole characters were replaced");
    let sentences = masked.split_sentence_bound_indices().filter(|(_, sentence)| !sentence.trim().is_empty());
    sentences.map(|(at, sentence)| start + at..start + at + sentence.trim_end().len()).collect()
}

/// The text without `cuts`, which are in order. A line that is left with no words goes too.
pub(crate) fn cut(text: &str, cuts: &[Range<usize>]) -> String {
    let (mut kept, mut from) = (String::new(), 0);
    for cut in cuts {
        kept += &text[from..cut.start.max(from)];
        let rest = text[cut.end..].trim_start_matches([' ', '\t']);
        from = text.len() - rest.len();
        if rest.is_empty() || rest.starts_with(['\r', '\n']) {
            let before_marker = kept.trim_end_matches(|c: char| c != '\n' && !c.is_alphabetic());
            if before_marker.is_empty() || before_marker.ends_with('\n') {
                kept.truncate(before_marker.len());
                let starts_block = kept.trim_end_matches(['\r', '\n']).len() + 2 <= kept.len() || kept.is_empty();
                let next_line = rest.split_once('\n').map_or("", |(_, next)| next);
                from = text.len()
                    - if starts_block { next_line.trim_start_matches(['\r', '\n']) } else { next_line }.len();
            } else {
                kept.truncate(kept.trim_end_matches([' ', '\t']).len());
            }
        }
    }
    kept + &text[from..]
}
