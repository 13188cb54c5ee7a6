//! Splits Markdown into the statements that its author makes: sentences, outside code blocks and quotations.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use unicode_segmentation::UnicodeSegmentation;

pub(super) struct Statement {
    pub(super) range: Range<usize>,
    pub(super) place: Place,
    /// Whether it is in a task that is not ticked.
    pub(super) is_open_task: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Paragraph,
    Heading,
    TableHead,
    /// In a list, or a row of a table.
    Item,
}

/// Text with no block boundary in it.
struct Run {
    range: Range<usize>,
    code_spans: Vec<Range<usize>>,
}

pub(super) fn split(text: &str) -> Vec<Statement> {
    let (mut statements, mut run) = (Vec::new(), None::<Run>);
    // A table's rows are taken whole, so its cells are passed over as quotations are.
    let (mut skipped, mut lists, mut in_heading, mut task) = (0, 0, false, None::<(bool, usize)>);
    for (event, range) in Parser::new_ext(text, Options::ENABLE_TASKLISTS | Options::ENABLE_TABLES).into_offset_iter() {
        if is_inline(&event) {
            if skipped == 0 {
                // A ticked box says that something went well, so it is part of its statement.
                let start = task.take_if(|(is_ticked, _)| *is_ticked).map_or(range.start, |(_, start)| start);
                let run = run.get_or_insert(Run { range: start..range.end, code_spans: Vec::new() });
                run.range.end = run.range.end.max(range.end);
                run.code_spans.extend(matches!(event, Event::Code(_)).then_some(range));
            }
            continue;
        }
        let place = if in_heading {
            Place::Heading
        } else if lists > 0 {
            Place::Item
        } else {
            Place::Paragraph
        };
        let sentences = run.take().map_or_default(|run| sentences(text, &run));
        statements.extend(sentences.into_iter().map(|range| Statement { range, place, is_open_task: task.is_some() }));
        match event {
            Event::Start(Tag::CodeBlock(_) | Tag::BlockQuote(_) | Tag::Table(_)) => skipped += 1,
            Event::End(TagEnd::CodeBlock | TagEnd::BlockQuote(_) | TagEnd::Table) => skipped -= 1,
            Event::Start(row @ (Tag::TableHead | Tag::TableRow)) if skipped == 1 => {
                let place = if row == Tag::TableHead { Place::TableHead } else { Place::Item };
                let range = range.start..range.start + text[range].trim_end().len();
                statements.push(Statement { range, place, is_open_task: false });
            }
            Event::Start(Tag::List(_)) => lists += 1,
            Event::End(TagEnd::List(_)) => lists -= 1,
            Event::Start(Tag::Heading { .. }) | Event::End(TagEnd::Heading(_)) => in_heading = !in_heading,
            Event::TaskListMarker(is_ticked) => task = Some((is_ticked, range.start)),
            Event::Start(Tag::Item) | Event::End(TagEnd::Item) => task = None,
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
            // Sentences begin with numbers and with names such as pytest, which the splitter does not expect.
            (b' ', b'a'..=b'z' | b'0'..=b'9') if ends_sentence(&masked[..at - 1]) => masked[at] = b'X',
            _ => {}
        }
    }
    let masked = String::from_utf8(masked).expect("only whole characters were replaced");
    let sentences = masked.split_sentence_bound_indices().filter(|(_, sentence)| !sentence.trim().is_empty());
    sentences.map(|(at, sentence)| start + at..start + at + sentence.trim_end().len()).collect()
}

fn ends_sentence(text: &[u8]) -> bool {
    const ABBREVIATIONS: [&[u8]; 8] = [b"e.g.", b"i.e.", b"etc.", b" vs.", b" cf.", b"approx.", b" no.", b".."];
    text.ends_with(b".") && !ABBREVIATIONS.iter().any(|abbreviation| text.ends_with(abbreviation))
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
