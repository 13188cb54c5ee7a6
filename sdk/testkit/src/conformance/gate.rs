use serde_json::json;
use tidewell_core::{Excerpt, Failure, FailureCode, GateCall, GateResult};
use tidewell_sandbox::{Capability, GateDraft, GateRun, Step};

use super::{Checks, Outcome, play_each, printed};
use crate::Played;
use crate::expect::diff;
use crate::script::Disturbance;
use crate::stage::Stage;

const REPEATS: usize = 12;
const HUGE_BYTES: usize = 1 << 20;
const HUGE_PIECE_CHARS: usize = 4096;

/// A gate that is run straight on the sandbox, with no receipts.
struct Bench<'a> {
    stage: &'a Stage<'a>,
    /// The scenario's last reply to the gate, which any model now gives it.
    ruling: Option<String>,
    /// What the agent's model says in the scenario.
    texts: Vec<&'a str>,
}

pub(super) async fn check(stage: &Stage<'_>, clean: &Played, checks: &mut Checks) {
    let decisions = |played: &Played| {
        let events = played.events().iter().filter(|it| it["type"] == "gate.decided" || it["type"] == "text.completed");
        events
            .map(|it| format!("{} {} {}\n", it["status"], it["removed"], it["text"]).replace("null", ""))
            .collect::<String>()
    };
    let repeats = std::iter::repeat_n(("When the scenario is played again".into(), Disturbance::None), REPEATS);
    let is_same = |played: &Played, _: &_| match (decisions(clean), decisions(played)) {
        (first, again) if first == again => Ok(()),
        (first, again) => Err(diff("The verdict differs", &first, &again)),
    };
    checks.add("same verdict", "", play_each(stage, repeats, is_same)).await;

    let replies = stage
        .scenario
        .model
        .iter()
        .zip(clean.model_calls())
        .map(|(reply, call)| (reply.text.as_str(), call.model == "main"));
    let ruling = replies.clone().rfind(|(_, is_agents)| !is_agents).map(|(text, _)| text.into());
    let texts = replies.filter(|(text, is_agents)| *is_agents && !text.is_empty()).map(|(text, _)| text).collect();
    let bench = Bench { stage, ruling, texts };
    checks.add("screening", "it does not screen", bench.screening()).await;
    checks.add("empty text", "", bench.decides_on(["", " \n"].map(Into::into))).await;
    let sample = bench.texts.join("\n\n") + " Ünïcödé 潮 🌊.\n";
    let huge = [&*sample, "é"].map(|piece| piece.repeat(HUGE_BYTES / piece.len() + 1));
    checks.add("huge text", "", bench.decides_on(huge)).await;
}

impl Bench<'_> {
    fn screens(&self) -> bool {
        self.stage.plugin.module().manifest.capabilities.contains(&Capability::Screening)
    }

    async fn screening(&self) -> Outcome {
        let mut runs = 0;
        for text in self.texts.iter().filter(|_| self.screens()) {
            let failure =
                |how: &str, what: String| format!("With {} {how}:\n{what}\n{}", Excerpt(text), printed(self.stage));
            let (_, unscreened) = self.judge(text, &[]).await.map_err(|error| failure("unscreened", error.message))?;
            let ways = [
                ("in one piece", vec![*text]),
                ("a word at a time", text.split_inclusive(' ').collect()),
                ("a character at a time", pieces(text, 1)),
            ];
            for (how, pieces) in ways {
                let (cleared, released) =
                    self.judge(text, &pieces).await.map_err(|error| failure(how, error.message))?;
                if !released.starts_with(cleared) {
                    let what = format!(
                        "`screen` let {} out, but the verdict's text is {}.",
                        Excerpt(cleared),
                        Excerpt(&released)
                    );
                    return Err(failure(how, what));
                } else if released != unscreened {
                    return Err(failure(how, diff("Screening changed the verdict", &unscreened, &released)));
                }
                runs += 1;
            }
        }
        Ok(runs)
    }

    async fn decides_on(&self, texts: [String; 2]) -> Outcome {
        for text in &texts {
            let pieces = if self.screens() { pieces(text, HUGE_PIECE_CHARS) } else { Vec::new() };
            let failure =
                |error: Failure| format!("With {}:\n{}\n{}", Excerpt(text), error.message, printed(self.stage));
            self.judge(text, &pieces).await.map_err(failure)?;
        }
        Ok(texts.len())
    }

    /// What screening cleared, and the text after the verdict.
    async fn judge<'t>(&self, text: &'t str, pieces: &[&str]) -> Result<(&'t str, String), Failure> {
        let (plugin, scenario) = (self.stage.plugin, &self.stage.scenario);
        plugin.logs.lock().clear();
        let mut gate =
            plugin.sandbox.open_gates(&[(&plugin.loaded, &json!(scenario.settings).to_string())]).await?.remove(0);
        let (mut shown, mut cleared) = (0, 0);
        for piece in pieces {
            let screening = self.serve(gate.screen(piece)).await?;
            shown += piece.len();
            cleared = screening.cleared.clamp(cleared, shown);
            if screening.hold {
                break;
            }
        }
        let verdict = self
            .serve(gate.judge(GateDraft { request: &scenario.input[0], text, interim: false, requirements: &[] }))
            .await?;
        // An objection with no replacement releases nothing.
        let released = verdict
            .replacement
            .unwrap_or_else(|| if verdict.objection.is_some() { String::new() } else { text.into() });
        Ok((&text[..text.floor_char_boundary(cleared)], released))
    }

    async fn serve<Output>(&self, mut run: GateRun<'_, Output>) -> Result<Output, Failure> {
        let no_ruling =
            || Failure::new(FailureCode::ModelUnavailable, "the scenario has no reply for the gate's model");
        loop {
            match run.next().await {
                Step::Done(output) => return output,
                Step::Call(GateCall::Receipts(_)) => run.resume(GateResult::Receipts(Vec::new())),
                Step::Call(GateCall::CallModel { .. }) => {
                    run.resume(GateResult::Reply(self.ruling.clone().ok_or_else(no_ruling)))
                }
            }
        }
    }
}

fn pieces(text: &str, chars: usize) -> Vec<&str> {
    let ends: Vec<_> = text.char_indices().map(|(at, _)| at).step_by(chars).chain([text.len()]).collect();
    ends.windows(2).map(|ends| &text[ends[0]..ends[1]]).collect()
}
