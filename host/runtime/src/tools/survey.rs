//! One pass over a workspace's metadata: which files a command wrote, and a fingerprint of the sources, by which a
//! later pass can tell that they have changed, whoever changed them.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use ignore::gitignore::Gitignore;
use rayon::prelude::*;
use tidewell_core::Fingerprint;
use xxhash_rust::xxh64::xxh64;

use super::workspace::Workspace;

/// Past these, what is not listed counts as "may have been written".
const MAX_ENTRIES: usize = 500_000;
const MAX_DEPTH: usize = 64;
const MAX_LISTED: usize = 1000;
const MAX_UNTRACKED: usize = 100;
/// A smaller executable is taken for a script.
const SMALLEST_BINARY: u64 = 8192;

/// A file's change time, in seconds and nanoseconds.
pub(super) type FileTime = (i64, i64);

#[derive(Default)]
pub(super) struct Survey {
    pub(super) wrote: Vec<String>,
    pub(super) untracked: Vec<String>,
    pub(super) changed_sources: bool,
    /// None if the workspace is too large to see all of it.
    pub(super) sources: Option<Fingerprint>,
    sum: u64,
}

struct Walk<'a> {
    workspace: &'a Workspace<'a>,
    since: FileTime,
    entries: AtomicUsize,
}

/// The `.gitignore` files that apply, nearest first.
struct Rules<'a>(Gitignore, Option<&'a Rules<'a>>);

/// The kernel stamps files from a clock that runs a little behind the exact one.
pub(super) fn file_time_now() -> FileTime {
    #[cfg(target_os = "linux")]
    let now = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
    #[cfg(not(target_os = "linux"))]
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Realtime);
    (now.tv_sec, now.tv_nsec)
}

impl Survey {
    /// Lists the files that changed at or after `since`.
    pub(super) fn of(workspace: &Workspace, since: FileTime) -> Self {
        let walk = Walk { workspace, since, entries: AtomicUsize::new(0) };
        let mut survey = walk.directory(&workspace.root, None, 0);
        let is_whole = walk.entries.into_inner() <= MAX_ENTRIES;
        if !is_whole || survey.wrote.len() > MAX_LISTED || survey.untracked.len() > MAX_UNTRACKED {
            survey.wrote.truncate(MAX_LISTED);
            survey.untracked = vec![String::new()];
        }
        Self { sources: is_whole.then_some(Fingerprint(survey.sum as i64)), ..survey }
    }

    fn merge(mut self, other: Self) -> Self {
        self.wrote.extend(other.wrote);
        self.untracked.extend(other.untracked);
        Self {
            sum: self.sum.wrapping_add(other.sum),
            changed_sources: self.changed_sources || other.changed_sources,
            ..self
        }
    }
}

impl Walk<'_> {
    fn directory(&self, dir: &Path, inherited: Option<&Rules>, depth: usize) -> Survey {
        let entries: Vec<_> =
            fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| (entry.file_name(), entry)).collect();
        if self.entries.fetch_add(entries.len(), Ordering::Relaxed) > MAX_ENTRIES {
            return Survey::default();
        }
        // Only a regular file is read: a command could have left a pipe under that name.
        let has_rules = entries
            .iter()
            .any(|(name, entry)| name == ".gitignore" && entry.file_type().is_ok_and(|kind| kind.is_file()));
        let own = has_rules.then(|| Rules(Gitignore::new(dir.join(".gitignore")).0, inherited));
        let rules = own.as_ref().or(inherited);
        let is_ignored = |name: &OsStr, is_dir| {
            let verdicts =
                std::iter::successors(rules, |rules| rules.1).map(|rules| rules.0.matched(dir.join(name), is_dir));
            verdicts.into_iter().find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
        };
        let inside = dir.strip_prefix(&self.workspace.root).unwrap_or(dir);
        // Receipts store the sum, so it must not depend on the version of Rust.
        let place = xxh64(inside.as_os_str().as_bytes(), 0);
        // There, a directory such as `build` which git is not told to ignore is a module.
        let is_in_src = rules.is_some() && inside.iter().any(|part| part == "src");
        let visit = |mut survey: Survey, (name, entry): &(std::ffi::OsString, fs::DirEntry)| {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if is_private(name) || self.workspace.is_protected(&entry.path()) {
                    return survey;
                } else if (is_output(name) && !is_in_src) || depth == MAX_DEPTH || is_ignored(name, true) {
                    survey.untracked.push(format!("{}/", inside.join(name).display()));
                    return survey;
                }
                return survey.merge(self.directory(&entry.path(), rules, depth + 1));
            }
            let Ok(file) = entry.metadata() else { return survey };
            let is_program =
                || !name.as_bytes().contains(&b'.') && file.mode() & 0o111 != 0 && file.len() >= SMALLEST_BINARY;
            let is_source = is_source(name) && !is_program() && !is_ignored(name, false);
            if is_source {
                let stamp = [file.len() as i64, file.mtime(), file.mtime_nsec()].map(i64::to_le_bytes);
                survey.sum = survey.sum.wrapping_add(xxh64(stamp.as_flattened(), xxh64(name.as_bytes(), place)));
            }
            if (file.ctime(), file.ctime_nsec()) >= self.since {
                survey.wrote.push(inside.join(name).display().to_string());
                survey.changed_sources |= is_source;
            }
            survey
        };
        entries.par_iter().fold(Survey::default, visit).reduce(Survey::default, Survey::merge)
    }
}

/// Whether a file tool's write to this path changes a source that a survey may pass over.
pub(crate) fn is_unsurveyed_source(path: &str) -> bool {
    let mut parts = Path::new(path).iter();
    parts.next_back().is_some_and(is_source) && parts.any(is_output)
}

/// Nobody reports on what is in these.
fn is_private(name: &OsStr) -> bool {
    matches!(name.as_bytes(), b".git" | b".hg" | b".jj" | b"__pycache__" | b".hypothesis")
        || name.as_bytes().ends_with(b"_cache")
}

/// What tools make, even in a workspace with no `.gitignore`.
fn is_output(name: &OsStr) -> bool {
    matches!(
        name.as_bytes(),
        b"target"
            | b"node_modules"
            | b"dist"
            | b"build"
            | b"_build"
            | b".build"
            | b"obj"
            | b".venv"
            | b"venv"
            | b".tox"
            | b".gradle"
            | b".next"
            | b"coverage"
            | b"htmlcov"
    ) || name.as_bytes().ends_with(b".egg-info")
}

/// Whether a change to it could change what a test or a build does. Prose, reports, lock files and binaries could too,
/// but they change all the time for other reasons.
fn is_source(name: &OsStr) -> bool {
    let name = name.as_bytes();
    match Path::new(OsStr::from_bytes(name)).extension().map(OsStr::as_bytes) {
        Some(b"txt") => name.starts_with(b"requirements") || name == b"CMakeLists.txt",
        Some(
            b"md" | b"mdx" | b"markdown" | b"rst" | b"adoc" | b"log" | b"out" | b"lock" | b"tmp" | b"bak" | b"orig"
            | b"patch" | b"diff" | b"info" | b"csv" | b"png" | b"jpg" | b"pdf",
        )
        | Some(
            b"o" | b"a" | b"d" | b"so" | b"exe" | b"pyc" | b"class" | b"jar" | b"whl" | b"gz" | b"zip" | b"tsbuildinfo",
        ) => false,
        Some(_) => !matches!(name, b"package-lock.json" | b"coverage.xml" | b"junit.xml"),
        None => !matches!(name, b".coverage" | b"README" | b"LICENSE" | b"CHANGELOG" | b"NOTES"),
    }
}
