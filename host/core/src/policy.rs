//! Which tools run at once, which ask first, and which never run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wildmatch::WildMatch;

/// What happens when a tool is called. Stricter sorts later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Approval {
    /// It runs.
    Allow,
    /// It waits for a person.
    Ask,
    /// It is refused.
    Deny,
}

/// An agent's `approval` rules, by tool name or glob.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Policy(pub BTreeMap<String, Approval>);

impl Policy {
    /// The rule for `tool`, if any. Its own name outranks globs, and of several globs the strictest wins.
    pub fn rule(&self, tool: &str) -> Option<Approval> {
        let globs = || self.0.iter().filter(|(glob, _)| matches_glob(glob, tool)).map(|(_, rule)| rule).max();
        self.0.get(tool).or_else(globs).copied()
    }

    /// The rule once a message's own are counted. Whoever sends a message could answer its approvals, so it may waive
    /// one; only the operator can lift a denial.
    pub fn rule_with(&self, message: Option<&Policy>, tool: &str) -> Option<Approval> {
        match self.rule(tool) {
            Some(Approval::Deny) => Some(Approval::Deny),
            own => message.and_then(|message| message.rule(tool)).or(own),
        }
    }
}

/// Whether `name` fits a pattern in which `*` stands for any text and `?` for any one character.
pub fn matches_glob(glob: &str, name: &str) -> bool {
    WildMatch::new(glob).matches(name)
}

#[cfg(test)]
mod tests {
    use super::Approval::*;
    use super::*;

    #[test]
    fn a_name_outranks_globs_and_the_strictest_glob_wins() {
        let rules = [("*_file", Ask), ("write_*", Deny), ("read_file", Allow)];
        let policy = Policy(rules.map(|(glob, rule)| (glob.to_owned(), rule)).into());
        let decided = ["read_file", "edit_file", "write_file", "exec"].map(|tool| policy.rule(tool));
        assert_eq!(decided, [Some(Allow), Some(Ask), Some(Deny), None]);
    }
}
