//! The tools that the host runs itself. `docs/tools.md` describes each.

mod definitions;
mod exec;
mod files;
mod rehearsed;
mod remote;
mod search;
mod survey;
mod workspace;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) use definitions::{HostTool, Question, Request, Task};
pub use exec::run_exec_helper_if_asked;
pub(crate) use remote::Remote;
pub(crate) use survey::is_unsurveyed_source;
use survey::{FileTime, Survey};
use tidewell_core::*;
pub(crate) use workspace::Protected;
use workspace::Workspace;

use crate::config;
use crate::rehearsal::World;

const AGENTS_MD: &str = "AGENTS.md";
/// How much of a file, listing or search a model is given at once.
const OUTPUT_BYTES: usize = 64 << 10;

/// Work in the workspace, with arguments that make sense.
pub(crate) enum Invocation {
    File(FileWork),
    Exec(exec::Arguments),
}

pub(crate) enum FileWork {
    Read(files::Read),
    Write(files::Write),
    Edit(files::Edit),
    List(search::List),
    Search(search::Search),
}

/// Where, and for whom, a tool runs.
#[derive(Clone)]
pub(crate) struct ToolContext {
    pub(crate) session: SessionId,
    pub(crate) workspace: PathBuf,
    /// What its commands get as `/tmp`.
    pub(crate) tmp: PathBuf,
    pub(crate) agent: String,
    pub(crate) exec: Arc<config::Exec>,
    pub(crate) protected: Arc<Protected>,
    pub(crate) world: Option<Arc<dyn World>>,
}

/// What a model is told, and what the receipt says.
pub(crate) struct Output {
    pub(crate) status: ToolStatus,
    pub(crate) text: String,
    pub(crate) effect: Option<Effect>,
}

impl ToolContext {
    /// The fingerprint of the workspace's sources as they are now.
    pub(crate) async fn sources(self) -> Option<Fingerprint> {
        self.look(|workspace| Survey::of(workspace, (i64::MAX, 0)).sources).await?
    }

    pub(crate) async fn files_exist(self, paths: Vec<String>) -> Vec<bool> {
        let none = vec![false; paths.len()];
        let exists = |workspace: &Workspace, path: &str| {
            workspace.locate(path).is_ok_and(|path| workspace.root.join(path.0).exists())
        };
        self.look(move |workspace| paths.iter().map(|path| exists(workspace, path)).collect()).await.unwrap_or(none)
    }

    /// Adds what has changed in the workspace since a command or a call started.
    async fn note_changes(self, run: &mut CommandRun, started: FileTime) {
        if let Some(survey) = self.look(move |workspace| Survey::of(workspace, started)).await {
            (run.wrote, run.untracked, run.sources, run.changed_sources) =
                (survey.wrote, survey.untracked, survey.sources, survey.changed_sources);
        }
    }

    /// The workspace's `AGENTS.md`, as `read_file` would give it.
    pub(crate) async fn agents_md(self) -> Option<String> {
        // Most turns end here, and one look costs less than a change of thread.
        self.workspace.join(AGENTS_MD).symlink_metadata().ok()?;
        let read = files::Read { path: AGENTS_MD.into(), offset: None, limit: None };
        let text =
            self.look(|workspace| read.run(workspace)).await?.inspect_err(|why| tracing::warn!("{why}")).ok()?.text;
        Some(text.replace("\r\n", "\n")).filter(|text| !text.trim().is_empty())
    }

    /// Off the async workers. None if the workspace cannot be opened.
    async fn look<T: Send + 'static>(self, look: impl FnOnce(&Workspace) -> T + Send + 'static) -> Option<T> {
        let look = move || Some(look(&Workspace::open(&self.workspace, &self.protected).ok()?));
        tokio::task::spawn_blocking(look).await.ok()?
    }
}

impl Output {
    /// For a command that ran beside other work: if the sources changed meanwhile, it may have seen the old ones.
    pub(crate) fn note_overlap(&mut self) {
        if let Some(run) = self.effect.as_mut().and_then(Effect::run_mut) {
            run.stale |= run.changed_sources;
        }
    }

    pub(crate) fn ok(text: String, effect: Option<Effect>) -> Self {
        Self { status: ToolStatus::Ok, text, effect }
    }

    pub(crate) fn error(text: String) -> Self {
        Self { status: ToolStatus::Error, text, effect: None }
    }
}

impl Invocation {
    pub(crate) fn exec(command: String) -> Self {
        Self::Exec(exec::Arguments { command, background: None })
    }

    /// Whether running it twice could differ from running it once.
    pub(crate) fn has_effect(&self) -> bool {
        matches!(self, Self::Exec(_) | Self::File(FileWork::Write(_) | FileWork::Edit(_)))
    }

    /// Whether the batch's later calls start without waiting for it.
    pub(crate) fn runs_alongside(&self) -> bool {
        matches!(self, Self::Exec(_))
    }

    /// What it would change, for whoever is asked to approve it.
    pub(crate) async fn diff(self, context: ToolContext) -> Option<String> {
        let Self::File(work) = self else { return None };
        let preview = move |workspace: &Workspace| match work {
            FileWork::Write(write) => write.diff(workspace),
            FileWork::Edit(edit) => edit.diff(workspace),
            FileWork::Read(_) | FileWork::List(_) | FileWork::Search(_) => None,
        };
        context.look(preview).await?
    }

    /// Ends soon after `cancelled` does, and always says what really happened.
    pub(crate) async fn run(self, call: &CallId, context: ToolContext, cancelled: impl Future<Output = ()>) -> Output {
        if let Some(outcome) = self.rehearsed_outcome(call, &context) {
            return Box::pin(self.rehearse(outcome, context, cancelled)).await;
        }
        let work = match self {
            Self::Exec(arguments) => return exec::run(arguments, context, cancelled).await,
            Self::File(work) => work,
        };
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        let mut working = tokio::task::spawn_blocking(move || work.run(&context, &stopped));
        let done = tokio::select! {
            done = &mut working => done,
            () = cancelled => {
                stop.store(true, Ordering::Relaxed);
                working.await
            }
        };
        match done {
            Ok(result) => result.unwrap_or_else(Output::error),
            Err(error) => Output {
                status: ToolStatus::OutcomeUnknown,
                text: format!("The tool broke off: {error}"),
                effect: None,
            },
        }
    }
}

impl FileWork {
    fn run(self, context: &ToolContext, stop: &AtomicBool) -> Result<Output, String> {
        let workspace = Workspace::open(&context.workspace, &context.protected)?;
        match self {
            Self::Read(read) => read.run(&workspace),
            Self::Write(write) => write.run(&workspace),
            Self::Edit(edit) => edit.run(&workspace),
            Self::List(list) => list.run(&workspace, stop),
            Self::Search(search) => search.run(&workspace, stop),
        }
    }
}
