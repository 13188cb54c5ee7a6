//! Decides what a command gets: its environment, and the parts of the file system that exist for it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use serde::{Deserialize, Serialize};
use tidewell_core::matches_glob;

use crate::environment::{TOOLCHAIN_VARIABLES, inheritable_variables, is_harmless_variable};

use crate::tools::ToolContext;

const SYSTEM_DIRS: [&str; 11] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix", "/snap", "/sys"];
const HOME_TOOLCHAINS: [&str; 12] = [
    ".cargo",
    ".rustup",
    ".pyenv",
    ".nvm",
    ".local/lib",
    ".local/share/uv",
    ".local/share/mise",
    ".local/share/pipx",
    "go",
    ".m2/repository",
    ".gitconfig",
    ".config/git/config",
];
/// Secrets that lie in the directories above, and that a host run as root could read.
const SYSTEM_SECRETS: [&str; 8] = [
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssh",
    "/etc/ssl/private",
    "/etc/environment",
    "/etc/systemd",
];
const HOME_SECRETS: [&str; 2] = [".cargo/credentials", ".cargo/credentials.toml"];

/// What the helper is to do.
#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    pub(super) command: String,
    pub(super) agent: String,
    pub(super) workspace: PathBuf,
    pub(super) env: BTreeMap<String, String>,
    /// None runs it unconfined.
    pub(super) confinement: Option<Confinement>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Confinement {
    pub(super) network: bool,
    /// What is shown as `/tmp`.
    pub(super) tmp: PathBuf,
    /// Nothing else exists. In path order, which puts a directory before what it holds.
    pub(super) paths: BTreeMap<PathBuf, Access>,
    /// The workspace's `.git`, unless the operator lets commands write all of it.
    pub(super) guarded_git: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Access {
    Read,
    Write,
    /// It lies within something that is shown, and must not be.
    Hidden,
}

impl Plan {
    pub(super) fn new(command: String, workspace: PathBuf, context: &ToolContext) -> io::Result<Self> {
        let (settings, protected) = (&context.exec, &context.protected);
        let is_passed = |name: &String| {
            (is_harmless_variable(name) || settings.pass_env.iter().any(|glob| matches_glob(glob, name)))
                && !protected.variables.contains(name)
        };
        let mut env: BTreeMap<_, _> = inheritable_variables().filter(|(name, _)| is_passed(name)).collect();

        let confinement = settings.confine.then(|| Confinement::new(&workspace, context)).transpose()?;
        if confinement.is_some() {
            // The home directory cannot be written to, and without a network cargo need not try it.
            let offline = (!settings.network).then_some(("CARGO_NET_OFFLINE", "true"));
            let set = [("TMPDIR", "/tmp"), ("XDG_CACHE_HOME", "/tmp/.cache"), ("npm_config_cache", "/tmp/.npm")];
            env.extend(set.into_iter().chain(offline).map(|(name, value)| (name.into(), value.into())));
        }
        Ok(Self { command, agent: context.agent.clone(), workspace, env, confinement })
    }
}

impl Confinement {
    fn new(workspace: &Path, context: &ToolContext) -> io::Result<Self> {
        let (settings, protected) = (&context.exec, &context.protected);
        let tmp = context.tmp.clone();
        fs::create_dir_all(&tmp)?;

        let git = workspace.join(".git");
        let is_opened = settings.write.iter().any(|path| path.canonicalize().is_ok_and(|path| path == git));
        let guarded_git = (!is_opened).then_some(git);
        let mut confinement = Self { network: settings.network, tmp, paths: BTreeMap::new(), guarded_git };
        let resolver = settings.network.then(|| PathBuf::from("/etc/resolv.conf"));
        let readable: BTreeSet<_> = toolchains().chain(settings.read.iter().cloned()).chain(resolver).collect();
        readable.iter().for_each(|path| confinement.show(path, Access::Read));
        settings
            .write
            .iter()
            .map(PathBuf::as_path)
            .chain([workspace])
            .for_each(|path| confinement.show(path, Access::Write));

        // A directory that is not there cannot be covered, and the command could plant a config in its place.
        for dir in
            protected.dirs.iter().filter(|dir| confinement.access(dir) == Some(Access::Write)).collect::<Vec<_>>()
        {
            fs::create_dir_all(dir)?;
        }
        let is_granted = |path: &&PathBuf| {
            path.starts_with(workspace) || settings.read.iter().chain(&settings.write).any(|it| it == *path)
        };
        let other_workspaces = protected.workspaces.iter().filter(|path| !is_granted(path));
        let secrets = SYSTEM_SECRETS.map(PathBuf::from).into_iter().chain(in_home(&HOME_SECRETS));
        let hidden: BTreeSet<_> =
            protected.dirs.iter().chain(&protected.files).chain(other_workspaces).cloned().chain(secrets).collect();
        hidden.iter().for_each(|path| confinement.hide(path));
        Ok(confinement)
    }

    /// What the nearest entry at or above `path` gives.
    pub(super) fn access(&self, path: &Path) -> Option<Access> {
        path.ancestors().find_map(|above| self.paths.get(above)).copied()
    }

    /// Shows the path under both the name that was given and its real one.
    fn show(&mut self, path: &Path, access: Access) {
        let Ok(real) = path.canonicalize() else { return };
        if self.access(&real) != Some(access) {
            self.paths.insert(real.clone(), access);
        }
        if access == Access::Write {
            self.paths.retain(|inner, _| *inner == real || !inner.starts_with(&real));
        }
        if self.access(path).is_none() {
            self.paths.insert(path.into(), access);
        }
    }

    fn hide(&mut self, real: &Path) {
        if real.symlink_metadata().is_err() {
            return;
        }
        // An entry that is a link shows its target a second time.
        let alias = |shown: &PathBuf| Some(shown.join(real.strip_prefix(shown.canonicalize().ok()?).ok()?));
        let names: BTreeSet<_> = self.paths.keys().filter_map(alias).collect();
        for name in names {
            match self.access(&name) {
                Some(Access::Read) => {}
                // A mount point cannot be renamed. Without these, moving a directory aside would free the name.
                Some(Access::Write) => {
                    let above: Vec<_> =
                        name.ancestors().skip(1).take_while(|dir| !self.paths.contains_key(*dir)).collect();
                    self.paths.extend(above.into_iter().map(|dir| (dir.into(), Access::Write)));
                }
                Some(Access::Hidden) | None => continue,
            }
            self.paths.insert(name, Access::Hidden);
        }
    }
}

fn in_home(names: &[&str]) -> impl Iterator<Item = PathBuf> {
    let home = env::home_dir();
    names.iter().filter_map(move |name| Some(home.as_ref()?.join(name)))
}

/// The system, and the places where compilers and interpreters are installed.
fn toolchains() -> impl Iterator<Item = PathBuf> {
    let on_path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    // A program in `bin` or `shims` finds the rest of itself in one of these, beside that directory.
    let beside = |dir: &PathBuf| {
        let prefix = dir.parent().filter(|_| dir.ends_with("bin") || dir.ends_with("shims")).map(Path::to_owned);
        let parts = ["bin", "lib", "lib64", "libexec", "include", "conf", "versions", "installs", "pyvenv.cfg"];
        prefix.into_iter().flat_map(move |prefix| parts.map(|part| prefix.join(part)))
    };
    let prefixes: Vec<_> = on_path.iter().flat_map(beside).collect();
    let named = TOOLCHAIN_VARIABLES.into_iter().filter_map(env::var_os).map(PathBuf::from);
    let found = in_home(&HOME_TOOLCHAINS).chain(named).chain(on_path).chain(prefixes);
    // None of them may bring all of the home directory with it.
    let home = env::home_dir().unwrap_or("/".into());
    let is_narrow =
        move |dir: &PathBuf| dir.is_absolute() && dir.canonicalize().is_ok_and(|dir| !home.starts_with(dir));
    SYSTEM_DIRS.map(PathBuf::from).into_iter().chain(found.filter(is_narrow))
}
