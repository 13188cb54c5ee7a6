//! A store, a worker and a runner, each as small as it can be.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use crate::*;

#[derive(Clone, Debug)]
pub(super) enum Move {
    Send {
        id: u8,
        steer: bool,
    },
    Cancel,
    ChangeQueue {
        which: usize,
    },
    Answer {
        which: usize,
        action: Action,
        follow_up: bool,
    },
    /// Whoever holds, or once held, one of the leases does some of its work.
    Work {
        which: usize,
        step: Step,
    },
    Take {
        which: usize,
    },
    Retry {
        which: usize,
    },
    Restart {
        has_agent: bool,
    },
    Wait {
        seconds: u64,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    AskApprovals,
    AskForm,
    /// With each of its two timeouts this many seconds.
    AskQuestion(u64),
    Delegate,
    StartTool,
    TakeSteering,
    Complete,
    Fail,
    Release,
    Break,
}

pub(super) struct Model {
    pub(super) nodes: Vec<Node>,
    pub(super) now: Timestamp,
    worker: Worker,
}

/// A session, with all that was ever written for it.
pub(super) struct Node {
    pub(super) session: Session,
    pub(super) log: Vec<Event>,
    pub(super) history: Vec<HistoryEntry>,
    pub(super) retried: usize,
    seen_requests: HashMap<String, SeenRequest>,
    leases: Vec<Operation>,
}

fn nth_latest<T: Clone>(items: &[T], which: usize) -> Option<T> {
    items.iter().rev().nth(which).or(items.last()).cloned()
}

impl Node {
    fn new(session: Session) -> Self {
        Self { session, log: vec![], history: vec![], retried: 0, seen_requests: HashMap::new(), leases: vec![] }
    }

    /// Its own, and not those that it mirrors.
    pub(super) fn asked(&self) -> Vec<&Elicitation> {
        let asked = self.log.iter().filter_map(|event| match &event.body {
            EventBody::ElicitationRequested { elicitation } => Some(&**elicitation),
            _ => None,
        });
        asked.filter(|elicitation| elicitation.session == self.session.id).collect()
    }
}

fn answer(elicitation: &Elicitation, action: Action, follow_up: bool) -> Command {
    let content = (elicitation.ask.kind == ElicitationKind::Question).then(|| serde_json::json!({ "answer": "So." }));
    let message = (follow_up && action == Action::Decline).then(|| "Instead".into());
    Command::Answer {
        by: UserId::operator(),
        elicitation: elicitation.id.clone(),
        answer: Answer { action, content, message },
        schema_fault: None,
    }
}

impl Model {
    pub(super) fn new() -> Self {
        let (now, config) = (Timestamp::UNIX_EPOCH, String::from("c"));
        let agents = [("a".into(), "m".into())].into();
        let worker = Worker {
            id: "w".into(),
            config: config.clone(),
            agents,
            machine: "m".into(),
            shares_workspaces: false,
            takes_work: true,
            child_block_grace: Duration::from_secs(100),
            webhooks: Default::default(),
        };
        let profile = Profile {
            agent: "a".into(),
            ancestors: vec![],
            fired_by: None,
            title: None,
            workspace: "/".into(),
            owner: UserId::operator(),
            machine: None,
            cwd: None,
            config,
            client_tools: vec![],
            created: now,
        };
        Self { nodes: vec![Node::new(Session::new(SessionId::new("0"), profile))], now, worker }
    }

    pub(super) fn root(&self) -> &Node {
        &self.nodes[0]
    }

    fn commit(&mut self, at: usize, command: Command) -> Result<(), Rejection> {
        let mut relays = VecDeque::from(self.apply(at, &command)?);
        while let Some((id, relay)) = relays.pop_front() {
            let at = self.nodes.iter().position(|node| node.session.id == id).unwrap_or_else(|| {
                self.nodes.push(Node::new(relay.newcomer(&id).unwrap()));
                self.nodes.len() - 1
            });
            relays.extend(self.apply(at, &relay).expect("a relay is never refused"));
        }
        self.check();
        Ok(())
    }

    fn apply(&mut self, at: usize, command: &Command) -> Result<Vec<(SessionId, Command)>, Rejection> {
        let node = &mut self.nodes[at];
        let seen = command.request_key().and_then(|key| node.seen_requests.get(&key).cloned());
        let Applied { session, changes, repeated, .. } =
            apply(node.session.clone(), seen, command, &self.worker, self.now)?;
        assert!(!repeated || (session == node.session && changes.events.is_empty()));
        node.leases.extend(changes.leased().cloned());
        for seen in changes.seen_requests {
            assert!(node.seen_requests.insert(seen.key.clone(), seen).is_none(), "something was claimed twice");
        }
        node.log.extend(changes.events.iter().map(|event| Event::clone(event)));
        node.history.extend(changes.history.into_iter().map(|(_, entry)| entry));
        node.session = session;
        Ok(changes.relays)
    }

    /// None if the move changed no session.
    pub(super) fn play(&mut self, at: usize, next: Move) -> Option<()> {
        let at = at % self.nodes.len();
        let node = &mut self.nodes[at];
        let command = match next {
            Move::Send { id, steer } => {
                let mode = if steer { Mode::Steer } else { Mode::Queue };
                Command::Submit(Submission { id: Some(id.to_string().into()), mode, ..Submission::text("Hi") })
            }
            Move::Cancel => Command::Cancel(None),
            Move::ChangeQueue { which: which @ ..2 } => Command::Queue(QueueChange::SetPaused(which == 0)),
            Move::ChangeQueue { which } => Command::Queue(match (which, node.session.queue.back()?.id.clone()) {
                (2, id) => QueueChange::Remove(id),
                (3, id) => QueueChange::Promote(id, Mode::Queue),
                (_, id) => QueueChange::Promote(id, Mode::Steer),
            }),
            Move::Answer { which, action, follow_up } => answer(nth_latest(&node.asked(), which)?, action, follow_up),
            Move::Work { which, step } => {
                let operation = nth_latest(&node.leases, which)?;
                return self.work(at, operation, step);
            }
            Move::Take { which } => Command::Take(nth_latest(&node.session.operations, which)?.lease()),
            Move::Retry { which } => {
                let operation = nth_latest(&node.session.operations, which)?;
                node.retried += usize::from(operation.status == OperationStatus::Failed);
                Command::Retry(operation.id)
            }
            Move::Restart { has_agent } => {
                let agents = has_agent.then(|| ("a".into(), "m".into())).into_iter().collect();
                self.worker = Worker { id: format!("{}'", self.worker.id).into(), agents, ..self.worker.clone() };
                for node in &mut self.nodes {
                    node.session = serde_json::from_str(&to_json(&node.session)).unwrap();
                }
                return None;
            }
            Move::Wait { seconds } => {
                self.now += Duration::from_secs(seconds);
                return None;
            }
        };
        self.commit(at, command).ok()
    }

    fn work(&mut self, at: usize, operation: Operation, step: Step) -> Option<()> {
        let lease = operation.lease();
        let is_live = self.nodes[at].session.honours(&lease);
        let command = match (step, &operation.work) {
            (Step::Release, _) => Command::Release(lease, None),
            (Step::Break, _) => Command::Release(lease, Some("broken".into())),
            (_, Work::RunTurn { .. }) => {
                Command::Checkpoint(Box::new(self.checkpoint(&self.nodes[at].session, lease, step)))
            }
            _ => Command::Complete(lease),
        };
        assert_eq!(self.commit(at, command).is_ok(), is_live, "exactly the live lease can write");
        is_live.then_some(())
    }

    /// What a runner would commit: it uses the answers that have come, and goes on only once it waits for none.
    fn checkpoint(&self, session: &Session, lease: Lease, step: Step) -> Checkpoint {
        let (progress, resolutions, steering) =
            session.turn.clone().map_or_default(|it| (it.progress, it.resolutions, it.steering));
        let mut draft = Draft { progress, records: vec![] };
        for resolution in &resolutions {
            match resolution.call.as_ref().and_then(|call| draft.call(call)) {
                Some(open) => draft.finish_call(open.result(Some(resolution))),
                None => draft.records.push(Record::Used(None)),
            }
        }
        let call = |n| ToolCall {
            id: format!("{}-{n}", session.last_seq).into(),
            name: "tool".into(),
            arguments: "{}".into(),
        };
        let say_calls = |draft: &mut Draft, calls: &[ToolCall]| {
            draft.close_calls(&[]);
            draft.say(Message {
                role: Role::Assistant,
                blocks: calls.iter().map(|call| Content::ToolCall(call.clone()).into()).collect(),
            });
        };
        let after = |seconds| Some(self.now + Duration::from_secs(seconds));
        let is_awaited = |open: &OpenElicitation| open.question.as_ref().is_none_or(|it| it.stage == Stage::Foreground);
        let then = match step {
            Step::Complete => Then::Finish(Ok(())),
            Step::Fail => Then::Finish(Err(Failure::new(FailureCode::HarnessFailed, ""))),
            _ if session.elicitations.iter().any(is_awaited) => Then::Park,
            Step::AskApprovals => {
                say_calls(&mut draft, &[call(0), call(1)]);
                (0..2).for_each(|n| draft.ask(&call(n), Ask::about(&call(n), ElicitationKind::Approval, "?".into())));
                Then::Park
            }
            Step::AskForm => {
                draft.records.push(Record::Ask(Box::new(Ask {
                    deadline: after(100),
                    ..Ask::new(ElicitationKind::Form, "?".into())
                })));
                Then::Park
            }
            Step::AskQuestion(seconds) => {
                say_calls(&mut draft, &[call(0)]);
                let ask = Ask::about(&call(0), ElicitationKind::Question, "?".into());
                draft.ask(&call(0), Ask { waits_until: after(seconds), deadline: after(2 * seconds), ..ask });
                Then::Park
            }
            Step::Delegate => {
                let again = session.children.first().filter(|_| session.last_seq.is_multiple_of(2));
                let child = again.map_or(SessionId::new(&self.nodes.len().to_string()), |child| child.id.clone());
                let ancestors = session.profile.ancestors.iter().chain([&session.id]).cloned().collect();
                let profile = Profile { ancestors, title: Some(child.to_string()), ..session.profile.clone() };
                draft.records.push(Record::Delegate(Box::new(Delegation { child, profile, task: "Task".into() })));
                Then::Continue
            }
            Step::StartTool => {
                say_calls(&mut draft, &[call(0)]);
                draft.start_call(&call(0), ToolRunner::Host);
                Then::Continue
            }
            _ => {
                draft.close_calls(&[]);
                draft.records.extend(steering.into_iter().map(|message| Record::Steered(message.id)));
                Then::Continue
            }
        };
        Checkpoint { lease, draft, journal: None, pins: vec![], then }
    }

    /// With a sound worker and a willing person, everything comes to an end.
    pub(super) fn run_out(&mut self) {
        self.play(0, Move::Restart { has_agent: true });
        for _ in 0..400 {
            self.now += Duration::from_secs(400);
            if (0..self.nodes.len()).filter_map(|at| self.nudge(at)).count() == 0 {
                return self.check_at_rest();
            }
        }
        panic!("it never came to rest");
    }

    fn nudge(&mut self, at: usize) -> Option<()> {
        let node = &self.nodes[at];
        let unfinished = node.session.operations.iter().find(|it| it.status != OperationStatus::Failed).cloned();
        let open =
            node.asked().into_iter().find(|asked| node.session.elicitations.iter().any(|open| open.id == asked.id));
        let command = match (unfinished, open) {
            (Some(operation), _) if operation.worker.as_ref() == Some(&self.worker.id) => {
                return self.work(at, operation, Step::Complete);
            }
            (Some(operation), _) => Command::Take(operation.lease()),
            (None, Some(open)) => answer(open, Action::Decline, false),
            (None, None) => node.session.queue.front().map(|_| Command::Queue(QueueChange::SetPaused(false)))?,
        };
        self.commit(at, command).expect("nothing stands in its way");
        Some(())
    }
}
