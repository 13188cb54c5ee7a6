//! `list_files` and `search`, which share one walk of the workspace.

use std::fmt::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use grep_regex::RegexMatcher;
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use ignore::WalkBuilder;
use ignore::overrides::OverrideBuilder;
use serde::Deserialize;

use super::workspace::{Inside, Workspace};
use super::{OUTPUT_BYTES, Output};

const LINE_BYTES: usize = 400;
/// A file with a longer line is passed over.
const SEARCH_MEMORY: usize = 64 << 20;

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
        self.collect(workspace, stop, "No files.", |file, _, out| out.extend([&file.to_string(), "\n"]))
    }

    /// Visits files in order, with whether each is a regular one, until `out` is full.
    fn collect(
        &self,
        workspace: &Workspace,
        stop: &AtomicBool,
        if_empty: &str,
        mut visit: impl FnMut(&Inside, bool, &mut String),
    ) -> Result<Output, String> {
        let asked = self.path.as_deref().unwrap_or(".");
        let start = workspace.root.join(workspace.locate(asked)?.0);
        start.metadata().map_err(|error| format!("Cannot look in {asked}: {error}."))?;
        let mut globs = OverrideBuilder::new(&workspace.root);
        self.glob
            .iter()
            .try_for_each(|glob| globs.add(glob).map(drop))
            .map_err(|error| format!("The glob is bad: {error}."))?;
        let globs = globs.build().map_err(|error| format!("The glob is bad: {error}."))?;

        let mut walk = WalkBuilder::new(&start);
        walk.hidden(false)
            .require_git(false)
            .sort_by_file_name(Ord::cmp)
            .filter_entry(|entry| entry.file_name() != ".git");
        // Ignore files above the workspace are none of its business.
        walk.parents(start != workspace.root);
        let mut out = String::new();
        for entry in walk.build().flatten() {
            let (kind, path) = (entry.file_type(), entry.path());
            if stop.load(Ordering::Relaxed) {
                return Err("The turn was stopped first.".into());
            } else if out.len() >= OUTPUT_BYTES {
                out += "[There may be more. Narrow the path, glob or pattern.]\n";
                break;
            } else if !kind.is_some_and(|kind| kind.is_dir())
                && !workspace.is_protected(path)
                && !globs.matched(path, false).is_ignore()
            {
                let inside = Inside(path.strip_prefix(&workspace.root).unwrap_or(Path::new("")).into());
                visit(&inside, kind.is_some_and(|kind| kind.is_file()), &mut out);
            }
        }
        Ok(Output::ok(if out.is_empty() { if_empty.into() } else { out }, None))
    }
}

impl Search {
    pub(super) fn run(self, workspace: &Workspace, stop: &AtomicBool) -> Result<Output, String> {
        let matcher = grep_regex::RegexMatcherBuilder::new().multi_line(true).crlf(true).build(&self.pattern);
        let matcher: RegexMatcher = matcher.map_err(|error| format!("The pattern is bad: {error}"))?;
        let mut searcher = SearcherBuilder::new()
            .line_terminator(grep_matcher::LineTerminator::crlf())
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(SEARCH_MEMORY))
            .build();
        self.files.collect(workspace, stop, "No matches.", |path, is_regular, out| {
            let found = sinks::Lossy(|number, line: &str| {
                let line = line.trim_end();
                let _ = writeln!(out, "{path}:{number}:{}", &line[..line.floor_char_boundary(LINE_BYTES)]);
                Ok(out.len() < OUTPUT_BYTES)
            });
            // As with grep, a file that cannot be read has no matches.
            if is_regular && let Ok(file) = workspace.open_file(path) {
                let _ = searcher.search_file(&matcher, &file, found);
            }
        })
    }
}
