//! A runner stores its work.

use super::transaction::Transaction;
use crate::*;

impl Transaction<'_> {
    pub(super) fn checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<(), Rejection> {
        let Checkpoint { lease, draft, journal, pins, then } = checkpoint;
        let run = self.leased(lease)?;
        if run.attempts + run.retries > 0 {
            self.update(&lease.operation, |run| (run.attempts, run.retries, run.error) = (0, 0, None));
        }
        let turn = self.session.turn.as_mut().ok_or(Rejection::LeaseLost)?;
        turn.progress = draft.progress.clone();
        if let Some(chunk) = journal {
            self.changes.journal = Some((turn.id.clone(), turn.journal_chunks, chunk.clone()));
            turn.journal_chunks += 1;
        }
        pins.iter().for_each(|pin| self.pin(pin));
        draft.records.iter().for_each(|record| self.record(record));

        match then {
            Then::Continue => {}
            Then::Park => self.park(lease),
            Then::Finish(result) => self.finish(result.clone()),
        }
        Ok(())
    }

    /// Old turns' setups are kept for replays, but a build is large and only the latest can be needed.
    fn pin(&mut self, pin: &Pin) {
        let is_build = pin.kind == PinKind::Build;
        let latest = if is_build { &mut self.session.harness_build } else { &mut self.session.setup };
        if latest.as_ref() != Some(&pin.digest) {
            self.changes.unpinned.extend(latest.replace(pin.digest.clone()).filter(|_| is_build));
            self.changes.pins.push(pin.clone());
        }
    }

    /// The check for unread input shares a transaction with giving up the lease, so no wake-up is lost.
    fn park(&mut self, lease: &Lease) {
        if self.session.turn.as_ref().is_some_and(|turn| turn.stop.is_none() && turn.resolutions.is_empty()) {
            self.settle(&lease.operation);
        }
    }

    pub(super) fn record(&mut self, record: &Record) {
        let Some(turn) = &mut self.session.turn else { return };
        match record {
            Record::Event(body) => {
                self.log(body.clone());
            }
            Record::HistoryEvent(body) => {
                let seq = self.log(body.clone());
                self.remember(HistoryEntry::Event(seq));
            }
            Record::History(message) => self.remember(HistoryEntry::Message(message.clone())),
            Record::Steered(id) => {
                let taken = turn.steering.extract_if(.., |message| message.id == *id).next();
                if let Some(message) = taken {
                    if message.parent_turn.is_some() {
                        self.session.debt = Some(Debt::Working);
                    }
                    self.log(EventBody::MessageSteered { message: message.id });
                    self.remember(HistoryEntry::Event(message.seq));
                }
            }
            Record::Receipt(receipt) => self.changes.receipts.push((self.session.last_seq, Receipt::clone(receipt))),
            Record::Job(call, command) => self.start_job(call, command),
            // Nobody is asked on behalf of a turn that is already stopping. A question outlives its turn.
            Record::Ask(ask) if turn.stop.is_some() && ask.kind != ElicitationKind::Question => {}
            Record::Delegate(delegation) => self.delegate(delegation),
            Record::Ask(ask) => self.open_elicitation(ask),
            Record::Used(call) => turn.resolutions.retain(|resolution| resolution.call != *call),
            Record::State(key, value) => {
                self.session.harness_state.remove(key);
                self.session.harness_state.extend(value.clone().map(|value| (key.clone(), value)));
                self.changes.harness_state.push((key.clone(), value.clone()));
            }
            Record::Charge(charge) => self.charge(*charge, |spending| &mut spending.own),
            Record::Measured(tokens) => self.session.window.measured = Some((self.session.history_len, *tokens)),
            Record::Compact(compaction) => {
                self.session.window = Window { start: compaction.before, measured: None };
                let seq = self.log(EventBody::HistoryCompacted { before: compaction.before });
                self.changes.compactions.push((seq, Compaction::clone(compaction)));
            }
            Record::Withdraw(call) => self.withdraw_form(call),
        }
    }

    pub(super) fn charge(&mut self, charge: Charge, account: fn(&mut Spending) -> &mut Option<Usage>) {
        charge.usage.add_to(account(&mut self.session.spending));
        self.session.spending.usd += charge.usd;
        self.tell_parent(|| Relay::Charged(charge));
    }
}
