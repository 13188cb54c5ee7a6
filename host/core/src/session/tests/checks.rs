//! What must hold after every commit, and once everything is at rest.

use std::collections::BTreeSet;

use super::model::{Model, Node};
use crate::*;

impl Model {
    pub(super) fn check(&self) {
        for node in &self.nodes {
            node.check_log();
            let session = &node.session;
            let below = || {
                self.nodes.iter().map(|other| &other.session).filter(|it| it.profile.ancestors.contains(&session.id))
            };
            let open_below: BTreeSet<_> = below().flat_map(|it| &it.elicitations).map(|open| &open.id).collect();
            assert_eq!(open_below, session.mirrored.iter().map(|mirrored| &mirrored.id).collect());

            for child in &session.children {
                let its = below().find(|it| it.id == child.id).unwrap();
                let mut waiting = its.queue.iter().chain(its.turn.iter().flat_map(|turn| &turn.steering));
                assert_eq!(
                    child.busy,
                    its.debt.is_some() || waiting.any(|message| message.parent_turn.is_some()),
                    "{its:?}"
                );
            }
        }
    }

    pub(super) fn check_at_rest(&self) {
        for node in &self.nodes {
            node.check_history();
            assert!(node.session.children.iter().all(|child| !child.busy), "a report never came");

            let questions = node.asked().into_iter().filter(|asked| asked.ask.kind == ElicitationKind::Question);
            let mut calls: Vec<_> = questions.map(|asked| asked.ask.tool.as_ref().unwrap().call.to_string()).collect();
            let mut delivered = node.deliveries();
            calls.sort();
            delivered.sort();
            assert_eq!(calls, delivered, "each question is delivered exactly once");

            for child in &node.session.children {
                let count = |start: &str, part| {
                    let start = format!("{start} {} ", child.label());
                    node.sent(Origin::Child).filter(|text| text.starts_with(&start) && text.contains(part)).count()
                };
                let its = self.nodes.iter().find(|other| other.session.id == child.id).unwrap();
                assert!(
                    (1..=its.sent(Origin::User).filter(|text| *text == "Task").count())
                        .contains(&count("[Sub-agent", ""))
                );
                let (blocked, resolved) =
                    (count("[System: sub-agent", "is waiting"), count("[System: sub-agent", "has been resolved"));
                assert!(blocked == resolved && blocked <= its.asked().len());
            }
        }
    }
}

impl Node {
    fn sent(&self, from: Origin) -> impl Iterator<Item = &str> {
        self.log.iter().filter_map(move |event| match &event.body {
            EventBody::MessageAccepted { message: Input { content: InputContent::Text(text), origin, .. } }
                if *origin == from =>
            {
                Some(&**text)
            }
            _ => None,
        })
    }

    /// The call ids of the questions whose end the model was told of, by either route.
    pub(super) fn deliveries(&self) -> Vec<String> {
        let as_results = self.log.iter().filter_map(|event| match &event.body {
            EventBody::ToolCompleted { output, .. } if output.contains("task_id") && !output.contains("pending") => {
                Some(&**output)
            }
            _ => None,
        });
        let as_messages =
            self.sent(Origin::LateAnswer).map(|text| text.strip_prefix("[Background tool result]\n\n").unwrap());
        let task = |json| serde_json::from_str::<serde_json::Value>(json).unwrap()["task_id"].as_str().unwrap().into();
        as_results.chain(as_messages).map(task).collect()
    }

    /// The live state must be what the log says, and must never wait for nothing.
    fn check_log(&self) {
        let (mut waiting, mut open, mut turn, mut reruns) = (BTreeSet::new(), BTreeSet::new(), None, 0);
        for (seq, event) in (1..).zip(&self.log) {
            assert_eq!(event.seq, Some(seq));
            match &event.body {
                EventBody::MessageAccepted { message } => assert!(waiting.insert(&message.id)),
                EventBody::MessageSteered { message } | EventBody::MessageRemoved { message } => {
                    reruns += usize::from(!waiting.remove(message))
                }
                EventBody::TurnStarted { message, .. } => {
                    reruns += usize::from(!waiting.remove(message));
                    assert!(turn.replace(&event.turn).is_none(), "two turns at once");
                }
                EventBody::ElicitationRequested { elicitation } => assert!(open.insert(&elicitation.id)),
                EventBody::ElicitationResolved { elicitation, .. } => assert!(open.remove(elicitation)),
                EventBody::QueueChanged { .. } => {}
                body if body.is_terminal() => assert_eq!(turn.take(), Some(&event.turn)),
                _ => assert_eq!(turn, Some(&event.turn)),
            }
        }
        let session = &self.session;
        let steering = session.turn.iter().flat_map(|turn| &turn.steering);
        let held: BTreeSet<_> = session.queue.iter().chain(steering).map(|message| &message.id).collect();
        assert!(reruns <= self.retried && waiting.is_subset(&held) && held.len() <= waiting.len() + self.retried);
        assert_eq!(
            open,
            session.elicitations.iter().map(|open| &open.id).chain(session.mirrored.iter().map(|it| &it.id)).collect()
        );
        assert_eq!(turn.cloned().flatten(), session.turn.as_ref().map(|turn| turn.id.clone()));

        let is_awaited = session
            .elicitations
            .iter()
            .any(|open| open.question.as_ref().is_none_or(|it| it.stage == Stage::Foreground));
        match (session.status(), &session.turn) {
            (Status::Waiting, Some(turn)) => {
                assert!(is_awaited && turn.resolutions.is_empty() && turn.stop.is_none(), "a wake-up was lost")
            }
            (Status::Idle, _) => {
                assert!(!is_awaited && (session.queue.is_empty() || session.paused), "the queue is stuck")
            }
            _ => {}
        }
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
