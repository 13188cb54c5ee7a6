//! A real host, set up for one scenario. Each run of the scenario is a session on it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tidewell_core::{ElicitationId, EventBody, Mode, Rejection, SessionId, Submission, Timestamp};
use tidewell_runtime::config::Config;
use tidewell_runtime::rehearsal::Rehearsal;
use tidewell_runtime::{Host, Location, NewSession, Options, Scope, Subscription};
use tidewell_sandbox::Kind;
use tokio::time::{Instant, timeout, timeout_at};

use crate::script::{Disturbance, Script};
use crate::{Error, Played, Plugin, Scenario, Status};

pub(crate) const LONGEST_SCENARIO: Duration = Duration::from_hours(24 * 30);
/// 2030-01-01T00:00:00Z.
const START: Timestamp = Timestamp::constant(1_893_456_000, 0);
/// Virtual time moves only once nothing can run, so when this much has passed, the host has done all that it can.
const LULL: Duration = Duration::from_millis(1);

pub(crate) struct Stage<'a> {
    pub(crate) plugin: &'a Plugin,
    pub(crate) scenario: Arc<Scenario>,
    host: Host,
    script: Script,
    started: Arc<Mutex<Instant>>,
    _data: tempfile::TempDir,
}

/// What a person does.
enum Act {
    Answer(ElicitationId, tidewell_core::Answer),
    Steer(String),
    Cancel,
}

struct Run {
    session: SessionId,
    subscription: Subscription,
    /// Soonest last.
    agenda: Vec<(Instant, Act)>,
    asked: usize,
    played: Played,
    complaints: Vec<String>,
}

impl<'a> Stage<'a> {
    pub(crate) async fn open(plugin: &'a Plugin, scenario: &Scenario) -> Result<Self, Error> {
        scenario.validate().map_err(Error)?;
        let has_own_provider = plugin.kind() == Kind::Provider;
        if has_own_provider && !scenario.model.is_empty() || !has_own_provider && !scenario.http.is_empty() {
            return Err(Error(
                "a provider's scenario has [[http]] responses, and any other has [[model]] replies".into(),
            ));
        }
        let (scenario, data) = (Arc::new(scenario.clone()), tempfile::tempdir()?);
        let script = Script { scenario: scenario.clone(), has_own_provider, run: Arc::default() };
        let started = Arc::new(Mutex::new(Instant::now()));
        let since = started.clone();
        let options = Options {
            scope: Scope::Attended,
            clock: Arc::new(move || START + since.lock().elapsed()),
            rehearsal: Some(Rehearsal { sandbox: plugin.sandbox.clone(), world: Arc::new(script.clone()) }),
            ..Options::new(config(plugin, &scenario)?, Location::new(data.path()))
        };
        Ok(Self { plugin, scenario, host: Host::open(options).await?, script, started, _data: data })
    }

    pub(crate) async fn close(self) {
        self.host.shut_down().await;
    }

    pub(crate) async fn play(&self, disturbance: Disturbance) -> Result<Played, Error> {
        let session = self.host.create_session(NewSession::new("test")).await?;
        for (path, content) in &self.scenario.files {
            let path = session.workspace.join(path);
            path.parent().map(std::fs::create_dir_all).transpose()?;
            std::fs::write(path, content)?;
        }
        self.host.attend(&session.id);
        self.plugin.logs.lock().clear();
        *self.script.run.lock() = (disturbance.clone(), Default::default());
        let subscription = self.host.subscribe(&session.id, 0).await?;
        let now = Instant::now();
        *self.started.lock() = now;

        let steering = self.scenario.steering.iter().map(|it| (now + it.after, Act::Steer(it.text.clone())));
        let agenda = steering.chain(self.scenario.cancel_after.map(|after| (now + after, Act::Cancel))).rev().collect();
        let (played, complaints) = Default::default();
        let mut run = Run { session: session.id, subscription, agenda, asked: 0, played, complaints };
        for input in &self.scenario.input {
            self.host.send(&run.session, Submission::text(input)).await?;
            self.settle(&mut run, now + LONGEST_SCENARIO).await?;
            let is_cut_short =
                matches!(disturbance, Disturbance::Cancel { step } if step < self.script.run.lock().1.steps.len());
            if is_cut_short || run.played.status() == Status::Waiting {
                break;
            }
        }

        run.played.logs = std::mem::take(&mut self.plugin.logs.lock());
        run.played.trace = std::mem::take(&mut self.script.run.lock().1);
        read_files(&session.workspace, Path::new(""), &mut run.played.files);
        self.note_unused(&mut run);
        if let Disturbance::Seed(_) = disturbance {
            let divergences =
                self.host.replay(&run.session, None, None).await?.into_iter().filter_map(|it| it.divergence);
            run.complaints
                .extend(divergences.map(|it| crate::expect::diff("Its replay diverged", &it.stored, &it.now)));
        }
        run.played.trace.complaints.append(&mut run.complaints);
        self.host.delete_session(&run.session).await?;
        Ok(run.played)
    }

    /// Lets time pass until nothing more will happen without another message.
    async fn settle(&self, run: &mut Run, limit: Instant) -> Result<(), Error> {
        loop {
            while let Ok(events) = timeout(LULL, run.subscription.next()).await {
                self.note(run, events?);
            }
            run.agenda.sort_by_key(|(due, _)| std::cmp::Reverse(*due));
            if let Some((_, act)) = run.agenda.pop_if(|(due, _)| *due <= Instant::now()) {
                self.act(run, act).await;
                continue;
            }
            let session = self.host.session(&run.session).await?;
            let open = session.elicitations.unwrap_or_default();
            let is_awaited = |(_, act): &(Instant, Act)| match act {
                Act::Answer(id, _) => open.iter().any(|open| open.id == *id),
                Act::Steer(_) | Act::Cancel => session.turn.is_some(),
            };
            let has_future = run.agenda.iter().any(is_awaited) || open.iter().any(|open| open.ask.deadline.is_some());
            if !has_future && !self.host.is_working(&run.session).await? {
                return Ok(());
            } else if Instant::now() >= limit {
                return Err(Error("the scenario had not ended after 30 days. Mend the plugin's loop.".into()));
            }
            let until = run.agenda.last().map_or(limit, |(due, _)| limit.min(*due));
            if let Ok(events) = timeout_at(until, run.subscription.next()).await {
                self.note(run, events?);
            }
        }
    }

    fn note(&self, run: &mut Run, events: Option<Vec<Arc<tidewell_core::Event>>>) {
        for event in events.expect("the session outlives its run") {
            if let EventBody::ElicitationRequested { elicitation } = &event.body {
                if let Some(scripted) = self.scenario.answers.get(run.asked)
                    && let Some(action) = scripted.action
                {
                    let (content, message) = (scripted.content.clone(), scripted.message.clone());
                    let answer =
                        Act::Answer(elicitation.id.clone(), tidewell_core::Answer { action, content, message });
                    run.agenda.push((Instant::now() + scripted.after, answer));
                }
                run.asked += 1;
            }
            run.played.elapsed = self.started.lock().elapsed();
            run.played.events.push(json!(event));
        }
    }

    async fn act(&self, run: &mut Run, act: Act) {
        let (host, session) = (&self.host, &run.session);
        let done = match act {
            Act::Answer(id, answer) => match host.answer(session, id, answer).await {
                // A person can be too late, and downtime makes that likely.
                Err(tidewell_runtime::Error::Rejected(Rejection::Conflict(_))) => Ok(()),
                answered => answered.map(drop),
            },
            Act::Steer(text) => {
                host.send(session, Submission { mode: Mode::Steer, ..Submission::text(text) }).await.map(drop)
            }
            Act::Cancel => host.cancel(session, None).await,
        };
        run.complaints.extend(done.err().map(|error| format!("The host refused what the scenario sent: {error}")));
    }

    /// A script that is not used up describes some other run than the one that happened.
    fn note_unused(&self, run: &mut Run) {
        let (scenario, trace) = (&self.scenario, &run.played.trace);
        let left = |is_it: fn(&Act) -> bool| run.agenda.iter().filter(|(_, act)| is_it(act)).count();
        let counts = [
            ("model", scenario.model.len(), trace.model_calls.len()),
            ("http", scenario.http.len(), trace.requests.len()),
            (
                "tools",
                scenario.tools.len(),
                (0..scenario.tools.len()).filter(|at| trace.used_tools.contains(at)).count(),
            ),
            ("answers", scenario.answers.len(), run.asked),
            ("steering", scenario.steering.len(), scenario.steering.len() - left(|act| matches!(act, Act::Steer(_)))),
        ];
        for (table, written, used) in counts.into_iter().filter(|(_, written, used)| used < written) {
            run.complaints.push(format!("Only {used} of the {written} entries of [[{table}]] were used."));
        }
    }
}

fn config(plugin: &Plugin, scenario: &Scenario) -> Result<Config, Error> {
    let name = &*plugin.loaded.name;
    let granted = if scenario.models.is_empty() { vec!["other".into()] } else { scenario.models.clone() };
    let mut models: Value = granted.iter().map(|name| (name.clone(), json!({ "provider": "scripted" }))).collect();
    models["main"] = json!({ "provider": "scripted" });

    let mut agent = json!({ "model": "main", "gates": [] });
    let mut own = scenario.agent.clone();
    own.approval.entry("exec".into()).or_insert("allow".into());
    for (key, value) in json!(own).as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        agent[key] = value.clone();
    }
    match plugin.kind() {
        Kind::Harness => agent["harness"] = name.into(),
        Kind::Gate => agent["gates"] = json!(own.gates.unwrap_or(vec![name.into()])),
        Kind::Provider => {
            models["main"] = json!(scenario.provider);
            models["main"]["provider"] = name.into();
        }
    }
    // A scripted error is what a call comes to in the end.
    models.as_object_mut().into_iter().flatten().for_each(|(_, model)| model["max_retries"] = 0.into());
    scenario.context_window.inspect(|tokens| models["main"]["context_window"] = json!(tokens));
    let grant = json!({ "models": granted, "memory": plugin.loaded.memory });
    let config = json!({
        "models": models,
        "agents": { "test": agent },
        "plugins": { name: { "path": plugin.file.path(), "settings": scenario.settings, "grant": grant } },
        "timeouts": { "heartbeat": "1y", "lease": "1y", "model_stall": "1y" },
    });
    let config = toml::to_string(&config).map_err(|error| Error(format!("the settings are not TOML: {error}")))?;
    Ok(Config::from_toml(config)?)
}

fn read_files(root: &Path, dir: &Path, files: &mut BTreeMap<String, String>) {
    for entry in std::fs::read_dir(root.join(dir)).into_iter().flatten().flatten() {
        let path = dir.join(entry.file_name());
        match std::fs::read_to_string(entry.path()) {
            Ok(content) => drop(files.insert(path.display().to_string(), content)),
            Err(_) => read_files(root, &path, files),
        }
    }
}
