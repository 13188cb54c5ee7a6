//! `list_files` and `search`, which share one walk of the workspace.

use std::fmt::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, sinks};
use ignore::WalkBuilder;
use ignore::overrides::OverrideBuilder;
use rayon::prelude::*;
use serde::Deserialize;

use super::workspace::{Inside, Workspace};
use super::{OUTPUT_BYTES, Output};

const LINE_BYTES: usize = 400;
/// A file with a longer line is passed over.
const SEARCH_MEMORY: usize = 64 << 20;
/// Files are searched side by side, this many at a time, so that matches come in order and a full output ends the walk.
const BATCH: usize = 256;

#[derive(Deserialize)]
pub(crate) struct List {
    path: Option<String>,
    glob: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Search {
    pub(super) pattern: String,
    #[serde(flatten)]
    files: List,
}

impl List {
    pub(super) fn run(self, workspace: &Workspace, stop: &AtomicBool) -> Result<Output, String> {
        collect(self.walk(workspace, stop)?.map(|(file, _)| format!("{file}\n")), stop, "No files.")
    }

    /// The files in order, with whether each is a regular one.
    fn walk(&self, workspace: &Workspace, stop: &AtomicBool) -> Result<impl Iterator<Item = (Inside, bool)>, String> {
        let asked = self.path.as_deref().unwrap_or(".");
        let start = workspace.root.join(workspace.locate(asked)?.0);
        start.metadata().map_err(|error| format!("Cannot look in {asked}: {error}."))?;
        let mut globs = OverrideBuilder::new(&workspace.root);
        let added = self.glob.iter().try_for_each(|glob| globs.add(glob).map(drop));
        let globs = added.and_then(|()| globs.build()).map_err(|error| format!("The glob is bad: {error}."))?;

        let mut walk = WalkBuilder::new(&start);
        walk.hidden(false)
            .require_git(false)
            .sort_by_file_name(Ord::cmp)
            .filter_entry(|entry| entry.file_name() != ".git");
        // Ignore files above the workspace are none of its business.
        walk.parents(start != workspace.root);
        let entries = walk.build().flatten().take_while(|_| !stop.load(Ordering::Relaxed));
        Ok(entries.filter_map(move |entry| {
            let (kind, path) = (entry.file_type()?, entry.path());
            let is_wanted = !kind.is_dir() && !workspace.is_protected(path) && !globs.matched(path, false).is_ignore();
            is_wanted
                .then(|| (Inside(path.strip_prefix(&workspace.root).unwrap_or(Path::new("")).into()), kind.is_file()))
        }))
    }
}

impl Search {
    pub(super) fn run(self, workspace: &Workspace, stop: &AtomicBool) -> Result<Output, String> {
        let matcher = RegexMatcherBuilder::new().multi_line(true).crlf(true).build(&self.pattern);
        let matcher = matcher.map_err(|error| format!("The pattern is bad: {error}"))?;
        let mut searchers = SearcherBuilder::new();
        searchers
            .line_terminator(grep_matcher::LineTerminator::crlf())
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(SEARCH_MEMORY));
        let search = |batch: &[Inside]| -> Vec<String> {
            let siblings =
                batch.par_chunk_by(|a, b| a.0.parent() == b.0.parent()).flat_map(|files| files.par_chunks(32));
            siblings
                .map_init(|| searchers.build(), |searcher, files| matches(workspace, files, searcher, &matcher))
                .collect()
        };

        let mut files = self.files.walk(workspace, stop)?.filter_map(|(file, is_regular)| is_regular.then_some(file));
        let mut next_batch = move || files.by_ref().take(BATCH).collect::<Vec<_>>();
        let mut batch = next_batch();
        let results = std::iter::from_fn(|| {
            let current = Some(std::mem::take(&mut batch)).filter(|batch| !batch.is_empty())?;
            let found;
            (batch, found) = rayon::join(&mut next_batch, || search(&current));
            Some(found)
        });
        collect(results.flatten(), stop, "No matches.")
    }
}

/// Of files in one directory. As with grep, one that cannot be read has none.
fn matches(workspace: &Workspace, files: &[Inside], searcher: &mut Searcher, matcher: &RegexMatcher) -> String {
    let mut out = String::new();
    let Ok((dir, _)) = workspace.parent(&files[0], false) else { return out };
    for path in files {
        let name = Path::new(path.0.file_name().unwrap_or_default());
        if let Some(file) = (out.len() <= OUTPUT_BYTES).then(|| workspace.open_in(&dir, name).ok()).flatten() {
            let found = sinks::Lossy(|number, line: &str| {
                let line = line.trim_end();
                let _ = writeln!(out, "{path}:{number}:{}", &line[..line.floor_char_boundary(LINE_BYTES)]);
                Ok(out.len() <= OUTPUT_BYTES)
            });
            let _ = searcher.search_file(matcher, &file, found);
        }
    }
    out
}

/// Takes whole lines until the output is full.
fn collect(pieces: impl Iterator<Item = String>, stop: &AtomicBool, if_empty: &str) -> Result<Output, String> {
    let mut out = String::new();
    for piece in pieces {
        out += &piece;
        if out.len() > OUTPUT_BYTES {
            out.truncate(memchr::memrchr(b'\n', &out.as_bytes()[..OUTPUT_BYTES]).map_or(0, |at| at + 1));
            out += "[There is more. Narrow the path, glob or pattern.]\n";
            break;
        }
    }
    match stop.load(Ordering::Relaxed) {
        true => Err("The turn was stopped first.".into()),
        false => Ok(Output::ok(if out.is_empty() { if_empty.into() } else { out }, None)),
    }
}
