//! Runs an agent inside this program, which answers its approvals and runs a tool for it.

use tidewell_core::{Action, Answer, ElicitationKind, EventBody, Submission};
use tidewell_runtime::config::Config;
use tidewell_runtime::{ClientTool, Host, Location, NewSession, Options};

/// The model is scripted, so that this runs without a key.
const CONFIG: &str = r#"
[models.script]
provider = "scripted"
options.replies = [
    { tool_calls = [{ name = "high_tide" }] },
    { tool_calls = [{ name = "write_file", arguments = { path = "tide.md", content = "Noon." } }] },
    { text = "I wrote `tide.md`." },
]

[agents.clerk]
model = "script"
approval.write_file = "ask"
"#;

fn main() -> anyhow::Result<()> {
    // `exec` starts this program again to confine a command, so this comes before any thread.
    tidewell_runtime::run_exec_helper_if_asked();
    tokio::runtime::Runtime::new()?.block_on(async {
        let data_dir = tempfile::tempdir()?;
        let host = Host::open(Options::new(Config::from_toml(CONFIG)?, Location::new(data_dir.path()))).await?;
        let answer = converse(&host).await;
        host.shut_down().await;
        println!("{}", answer?);
        Ok(())
    })
}

async fn converse(host: &Host) -> anyhow::Result<String> {
    let tool = ClientTool { name: "high_tide".into(), description: "Today's high tide".into(), parameters: None };
    let session = host.create_session(NewSession { tools: vec![tool], ..NewSession::new("clerk") }).await?.id;
    let mut events = host.send_and_follow(&session, Submission::text("Note today's high tide")).await?;
    while let Some(batch) = events.next().await? {
        for event in batch {
            match &event.body {
                EventBody::ElicitationRequested { elicitation } => {
                    println!("asked: {}", elicitation.ask.message);
                    let content = (elicitation.ask.kind == ElicitationKind::Tool).then(|| "noon".into());
                    host.answer(&session, elicitation.id.clone(), Answer { content, ..Answer::new(Action::Accept) })
                        .await?;
                }
                EventBody::TurnCompleted { answer, .. } => return Ok(answer.clone()),
                EventBody::TurnFailed { error, .. } => return Err(error.clone().into()),
                _ => {}
            }
        }
    }
    anyhow::bail!("the turn was cancelled")
}
