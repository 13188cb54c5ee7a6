//! Plays commands in any order against one session, with workers that come and go and runners that may be stale.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::*;

#[derive(Clone, Debug)]
enum Move {
    Send {
        id: u8,
        steer: bool,
    },
    Cancel,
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
enum Step {
    AskApprovals,
    AskForm,
    StartTool,
    TakeSteering,
    Complete,
    Fail,
    Release,
    Break,
}

fn moves() -> impl Strategy<Value = Move> {
    use Step::*;
    let step = prop::sample::select(vec![
        AskApprovals,
        AskApprovals,
        AskForm,
        StartTool,
        TakeSteering,
        Complete,
        Fail,
        Release,
        Break,
    ]);
    let action = prop::sample::select(vec![Action::Accept, Action::Decline, Action::Cancel]);
    prop_oneof![
        4 => (0..24u8, any::<bool>()).prop_map(|(id, steer)| Move::Send { id, steer }),
        1 => Just(Move::Cancel),
        4 => (0..3usize, action, any::<bool>()).prop_map(|(which, action, follow_up)| Move::Answer { which, action, follow_up }),
        8 => (0..2usize, step).prop_map(|(which, step)| Move::Work { which, step }),
        4 => (0..3usize).prop_map(|which| Move::Take { which }),
        1 => (0..3usize).prop_map(|which| Move::Retry { which }),
        2 => prop::bool::weighted(0.8).prop_map(|has_agent| Move::Restart { has_agent }),
        2 => (0..400u64).prop_map(|seconds| Move::Wait { seconds }),
    ]
}

struct Model {
    session: Session,
    claims: HashMap<String, Claim>,
    log: Vec<Event>,
    history: Vec<HistoryEntry>,
    /// Every lease that was ever given.
    leases: Vec<Operation>,
    asked: Vec<ElicitationId>,
    retried: usize,
    worker: Worker,
    now: Timestamp,
}

fn nth_latest<T: Clone>(items: &[T], which: usize) -> Option<T> {
    items.iter().rev().nth(which).or(items.last()).cloned()
}

impl Model {
    fn new() -> Self {
        let now = Timestamp::UNIX_EPOCH;
        let profile = Profile {
            agent: "a".into(),
            title: None,
            workspace: "/".into(),
            config: "c".into(),
            client_tools: vec![],
            created: now,
        };
        let worker =
            Worker { id: "w".into(), config: "c".into(), agents: [("a".into(), "m".into())].into(), takes_work: true };
        let session = Session::new(SessionId::new("s"), profile);
        Self {
            session,
            claims: HashMap::new(),
            log: vec![],
            history: vec![],
            leases: vec![],
            asked: vec![],
            retried: 0,
            worker,
            now,
        }
    }

    fn commit(&mut self, command: Command) -> Result<Applied, Rejection> {
        // The state goes through its stored form, as it does between any two commits.
        let stored = serde_json::from_str(&to_json(&self.session)).unwrap();
        let claim = command.claim_key().and_then(|key| self.claims.get(&key).cloned());
        let applied = apply(stored, claim, &command, &self.worker, self.now)?;
        let Changes { events, history, claims, .. } = &applied.changes;
        assert!(!applied.repeated || (applied.session == self.session && events.is_empty()));
        for claim in claims {
            assert!(self.claims.insert(claim.key.clone(), claim.clone()).is_none(), "{} was claimed twice", claim.key);
        }
        for event in events {
            self.log.push(Event::clone(event));
            if let EventBody::ElicitationRequested { elicitation } = &event.body {
                self.asked.push(elicitation.id.clone());
            }
        }
        self.history.extend(history.iter().cloned());
        self.leases.extend(applied.changes.leased().cloned());
        self.session = applied.session.clone();
        self.check();
        Ok(applied)
    }

    fn play(&mut self, next: Move) -> Option<()> {
        let command = match next {
            Move::Send { id, steer } => {
                let mode = if steer { Mode::Steer } else { Mode::Queue };
                Command::Submit(Submission { id: Some(id.to_string().into()), mode, ..Submission::text("Hi") })
            }
            Move::Cancel => Command::Cancel(None),
            Move::Answer { which, action, follow_up } => {
                let message = (follow_up && action == Action::Decline).then(|| "Instead".into());
                let answer = Answer { message, ..Answer::new(action) };
                Command::Answer { elicitation: nth_latest(&self.asked, which)?, answer, schema_fault: None }
            }
            Move::Work { which, step } => return self.work(nth_latest(&self.leases, which)?, step),
            Move::Take { which } => Command::Take(nth_latest(&self.session.operations, which)?.lease()),
            Move::Retry { which } => {
                let operation = nth_latest(&self.session.operations, which)?;
                self.retried += usize::from(operation.status == OperationStatus::Failed);
                Command::Retry(operation.id)
            }
            Move::Restart { has_agent } => {
                let agents = has_agent.then(|| ("a".into(), "m".into())).into_iter().collect();
                self.worker = Worker { id: format!("{}'", self.worker.id).into(), agents, ..self.worker.clone() };
                return None;
            }
            Move::Wait { seconds } => {
                self.now += Duration::from_secs(seconds);
                return None;
            }
        };
        self.commit(command).ok().map(drop)
    }

    fn work(&mut self, operation: Operation, step: Step) -> Option<()> {
        let lease = operation.lease();
        let is_live = self.session.honours(&lease);
        let command = match (step, &operation.work) {
            (Step::Release, _) => Command::Release(lease, None),
            (Step::Break, _) => Command::Release(lease, Some("broken".into())),
            (_, Work::RunTurn { .. }) => Command::Checkpoint(Box::new(self.checkpoint(lease, step))),
            _ => Command::Complete(lease),
        };
        assert_eq!(self.commit(command).is_ok(), is_live, "exactly the live lease can write");
        Some(())
    }

    /// What a runner would commit: it uses the answers that have come, and asks again only once none is open.
    fn checkpoint(&self, lease: Lease, step: Step) -> Checkpoint {
        let turn = self.session.turn.clone();
        let (progress, resolutions, steering) =
            turn.map(|it| (it.progress, it.resolutions, it.steering)).unwrap_or_default();
        let mut draft = Draft { progress, records: vec![] };
        for resolution in &resolutions {
            match resolution.call.as_ref().and_then(|call| draft.call(call)) {
                Some(open) => draft.finish_call(open.result(Some(resolution))),
                None => draft.records.push(Record::Used(None)),
            }
        }
        let call =
            |n| ToolCall { id: format!("{}-{n}", self.log.len()).into(), name: "exec".into(), arguments: "{}".into() };
        let say_calls = |draft: &mut Draft, calls: &[ToolCall]| {
            draft.close_calls(&[]);
            draft.say(Message {
                role: Role::Assistant,
                blocks: calls.iter().map(|call| Content::ToolCall(call.clone()).into()).collect(),
            });
        };
        let then = match step {
            Step::Complete => Then::Finish(Ok(())),
            Step::Fail => Then::Finish(Err(Failure::new(FailureCode::HarnessFailed, ""))),
            _ if !self.session.elicitations.is_empty() => Then::Park,
            Step::AskApprovals => {
                say_calls(&mut draft, &[call(0), call(1)]);
                (0..2).for_each(|n| draft.ask_approval(&call(n), "?".into()));
                Then::Park
            }
            Step::AskForm => {
                let deadline = Some(self.now + Duration::from_secs(100));
                draft.records.push(Record::Ask(Ask {
                    kind: ElicitationKind::Form,
                    message: "?".into(),
                    schema: None,
                    tool: None,
                    deadline,
                }));
                Then::Park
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

    /// The live state must be what the log says, and must never wait for nothing.
    fn check(&self) {
        let (mut waiting, mut open, mut turn, mut reruns) = (BTreeSet::new(), BTreeSet::new(), None, 0);
        for (seq, event) in (1..).zip(&self.log) {
            assert_eq!(event.seq, Some(seq));
            match &event.body {
                EventBody::MessageAccepted { message } => assert!(waiting.insert(&message.id)),
                EventBody::MessageSteered { message } => assert!(waiting.remove(message)),
                EventBody::TurnStarted { message, .. } => {
                    reruns += usize::from(!waiting.remove(message));
                    assert!(turn.replace(&event.turn).is_none(), "two turns at once");
                }
                EventBody::ElicitationRequested { elicitation } => assert!(open.insert(&elicitation.id)),
                EventBody::ElicitationResolved { elicitation, .. } => assert!(open.remove(elicitation)),
                body if body.is_terminal() => assert!(turn.take() == Some(&event.turn) && open.is_empty()),
                _ => assert_eq!(turn, Some(&event.turn)),
            }
        }
        let session = &self.session;
        let steering = session.turn.iter().flat_map(|turn| &turn.steering);
        let held: BTreeSet<_> = session.queue.iter().chain(steering).map(|message| &message.id).collect();
        assert!(reruns <= self.retried && waiting.is_subset(&held) && held.len() <= waiting.len() + self.retried);
        assert_eq!(open, session.elicitations.iter().map(|open| &open.id).collect());
        assert_eq!(turn.cloned().flatten(), session.turn.as_ref().map(|turn| turn.id.clone()));
        match (session.status(), &session.turn) {
            (Status::Waiting, Some(turn)) => {
                assert!(!open.is_empty() && turn.resolutions.is_empty() && turn.stop.is_none(), "a wake-up was lost")
            }
            (Status::Idle, _) => assert!(session.queue.is_empty() || session.paused, "the queue is stuck"),
            _ => {}
        }
    }

    /// With a sound worker and a willing person, everything comes to an end.
    fn run_out(&mut self) {
        self.play(Move::Restart { has_agent: true });
        for _ in 0..400 {
            self.play(Move::Wait { seconds: 400 });
            let unfinished = self.session.operations.iter().find(|it| it.status != OperationStatus::Failed).cloned();
            match (unfinished, self.session.elicitations.first()) {
                (Some(operation), _) if operation.worker.as_ref() == Some(&self.worker.id) => {
                    self.work(operation, Step::Complete).unwrap()
                }
                (Some(operation), _) => drop(self.commit(Command::Take(operation.lease())).unwrap()),
                (None, Some(open)) => {
                    let answer = Answer::new(Action::Decline);
                    self.commit(Command::Answer { elicitation: open.id.clone(), answer, schema_fault: None }).unwrap();
                }
                (None, None) if self.session.queue.is_empty() => return,
                (None, None) => drop(self.commit(Command::Submit(Submission::text("Go on"))).unwrap()),
            }
        }
        panic!("it never came to rest: {:?}", self.session);
    }

    fn check_history(&self) {
        let mut open = BTreeSet::new();
        for entry in &self.history {
            let message = match entry {
                HistoryEntry::Message(message) => message.clone(),
                HistoryEntry::Event(seq) => self.log[*seq as usize - 1].body.clone().into_message().unwrap(),
            };
            match &message.blocks[0].content {
                Content::ToolResult(result) => assert!(open.remove(&result.call)),
                _ => assert!(
                    std::mem::replace(&mut open, message.tool_calls().map(|call| call.id.clone()).collect()).is_empty()
                ),
            }
        }
        assert!(open.is_empty() && self.history.len() == self.session.history_len as usize);
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 500, failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_order_of_commands_keeps_the_session_sound_and_able_to_finish(moves in prop::collection::vec(moves(), 0..60)) {
        let mut model = Model::new();
        for next in moves {
            model.play(next);
        }
        model.run_out();
        model.check_history();
    }
}

#[test]
fn retries_back_off_from_one_second_to_256_and_then_the_turn_fails() {
    let mut model = Model::new();
    model.play(Move::Send { id: 0, steer: false });
    for seconds in [1, 2, 4, 8, 16, 32, 64, 128, 256] {
        model.play(Move::Work { which: 0, step: Step::Break });
        let delay = model.now.duration_until(model.session.operations[0].due).as_secs_f64();
        assert!((1.0..1.25).contains(&(delay / f64::from(seconds))), "{delay}");
        model.play(Move::Take { which: 0 });
    }
    model.play(Move::Work { which: 0, step: Step::Break });
    assert!(
        matches!(&model.log.last().unwrap().body, EventBody::TurnFailed { error, .. } if error.code == FailureCode::OperationFailed)
    );
}

#[test]
fn a_turn_that_kills_each_process_that_takes_it_is_set_aside_but_progress_clears_its_record() {
    let mut model = Model::new();
    model.play(Move::Send { id: 0, steer: false });
    let crash = |model: &mut Model, times| {
        for _ in 0..times {
            model.play(Move::Restart { has_agent: true });
            model.play(Move::Take { which: 0 });
        }
        model.session.operations[0].status
    };
    assert_eq!(crash(&mut model, MAX_ATTEMPTS - 1), OperationStatus::Leased);
    model.play(Move::Work { which: 0, step: Step::StartTool });
    assert_eq!(crash(&mut model, MAX_ATTEMPTS - 1), OperationStatus::Leased);
    assert_eq!(crash(&mut model, 1), OperationStatus::Failed);
    assert!(
        model
            .log
            .iter()
            .any(|event| matches!(event.body, EventBody::ToolCompleted { status: ToolStatus::OutcomeUnknown, .. }))
    );
}
