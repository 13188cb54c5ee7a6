//! `delegate`: starts or continues a child session.

use serde_json::json;
use tidewell_core::*;

use super::Runner;
use crate::node::new_session_id;
use crate::tools::Task;

const MAX_DEPTH: usize = 4;
const MAX_BUSY_CHILDREN: usize = 16;
const MAX_CHILDREN: usize = 256;
const TITLE_WORDS: usize = 6;
const TITLE_CHARS: usize = 60;

impl Runner {
    /// Both results are for the model. The child gets only a task: what it may do comes from the config alone.
    pub(super) fn delegate(&mut self, Task { agent, task, title }: Task) -> Result<String, String> {
        let config = self.catalog.agents.get(&agent).filter(|_| self.agent.subagents.contains(&agent));
        let config = config.ok_or_else(|| {
            format!("There is no sub-agent {agent:?}. They are: {}.", self.agent.subagents.join(", "))
        })?;
        if task.trim().is_empty() {
            return Err("The task is blank. Say what the sub-agent is to do.".into());
        }
        let parent = &self.session.profile;
        if parent.ancestors.len() >= MAX_DEPTH {
            return Err(format!("Sub-agents nest at most {MAX_DEPTH} deep. Do this task yourself."));
        }

        let children = self.signals.inbox().children.clone();
        let find = |title: &str| children.iter().find(|child| child.agent == agent && child.title == title);
        // Two tasks may begin with the same words, and only a title that was given means "the same one again".
        let title =
            title.map(|title| label(&title, usize::MAX)).filter(|title| !title.is_empty()).unwrap_or_else(|| {
                let words = label(&task, TITLE_WORDS);
                let numbered = (2..).map(|number| format!("{words} {number}"));
                [words.clone()]
                    .into_iter()
                    .chain(numbered)
                    .find(|title| find(title).is_none())
                    .expect("numbers do not run out")
            });
        let known = find(&title);
        if known.is_none() && children.len() >= MAX_CHILDREN {
            return Err(format!(
                "A session has at most {MAX_CHILDREN} sub-agents. Give an earlier one's title to use it again."
            ));
        }
        if !known.is_some_and(|child| child.busy)
            && children.iter().filter(|child| child.busy).count() >= MAX_BUSY_CHILDREN
        {
            return Err(format!("{MAX_BUSY_CHILDREN} sub-agents are at work already. Wait for their results."));
        }

        let child = known.map_or_else(new_session_id, |child| child.id.clone());
        let output = json!({ "status": if known.is_some() { "continued" } else { "started" }, "title": title, "session": child });
        let ancestors = parent.ancestors.iter().chain([&self.session.id]).cloned().collect();
        let workspace = config.workspace.clone().unwrap_or_else(|| parent.workspace.clone());
        let profile =
            Profile { ancestors, title: Some(title), ..self.node.profile(&agent, parent.owner.clone(), workspace) };
        self.draft.records.push(Record::Delegate(Box::new(Delegation { child, profile, task })));
        Ok(output.to_string())
    }
}

/// A title stands inside the brackets of the host's notices, so it holds none of its own, and no line break.
fn label(text: &str, words: usize) -> String {
    let words = text
        .split(|c: char| c.is_whitespace() || c.is_control() || "[]".contains(c))
        .filter(|word| !word.is_empty())
        .take(words);
    words.flat_map(|word| word.chars().chain([' '])).take(TITLE_CHARS).collect::<String>().trim_end().into()
}
