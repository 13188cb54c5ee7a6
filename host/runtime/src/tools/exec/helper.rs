//! The helper process. It has one thread, which is what makes forking and changing namespaces safe.
//!
//! Its standard output is the command's. Anything on its standard error means that the command did not run.

use std::io::{self, BufRead, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio, exit};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitOptions, WaitStatus};

use super::confine;
use super::plan::{Confinement, Plan};

pub(super) fn main() -> ! {
    exit_with(run())
}

fn exit_with(result: io::Result<i32>) -> ! {
    exit(result.unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "{error}");
        1
    }))
}

fn run() -> io::Result<i32> {
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    let plan: Plan = serde_json::from_str(&line)?;
    // Away from the terminal, so that the command can neither get its Ctrl-C nor type into it.
    process::setsid()?;
    // Orphans come here, so that none can slip away by forking twice.
    process::set_child_subreaper(Some(process::getpid()))?;

    let child = match &plan.confinement {
        None => start_shell(&plan)?,
        Some(confinement) => start_confined(&plan, confinement)?,
    };
    let (ended, lifeline) = (process::pidfd_open(child, PidfdFlags::empty())?, io::stdin());
    let _ = poll(&mut [PollFd::new(&ended, PollFlags::IN), PollFd::new(&lifeline, PollFlags::IN)], None);
    Ok(kill_all(child))
}

fn start_shell(plan: &Plan) -> io::Result<Pid> {
    // Models write for bash.
    let shell = ["/bin/bash", "/usr/bin/bash"].into_iter().find(|bash| Path::new(bash).exists()).unwrap_or("/bin/sh");
    let mut command = Command::new(shell);
    command.args(["-c", "--", &plan.command]).current_dir(&plan.workspace).envs(&plan.env).process_group(0);
    command.stdin(Stdio::null()).stderr(io::stdout().as_fd().try_clone_to_owned()?);
    Ok(Pid::from_child(&command.spawn()?))
}

/// The child is the first process of a new PID namespace, so the kernel kills all the others when it ends.
fn start_confined(plan: &Plan, confinement: &Confinement) -> io::Result<Pid> {
    let refusal = |error: io::Error| {
        io::Error::other(format!(
            "it cannot be confined here ({error}). Confinement needs Landlock and unprivileged user namespaces. \
             To run commands unconfined, set `confine = false` under [agents.{}.exec].",
            plan.agent
        ))
    };
    confine::enter_namespaces(confinement).map_err(refusal)?;
    let helper = process::pidfd_open(process::getpid(), PidfdFlags::empty())?;
    // SAFETY: this process has one thread, so the child has no lock that another thread held.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => exit_with((|| {
            confine::restrict(confinement).map_err(refusal)?;
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            // The helper may have died before that took effect.
            if poll(&mut [PollFd::new(&helper, PollFlags::IN)], Some(&Default::default()))? > 0 {
                return Ok(1);
            }
            // This keeps the command from its file descriptors.
            process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable)?;
            let shell = start_shell(plan)?;
            loop {
                if let Some((_, status)) = process::wait(WaitOptions::empty())?.filter(|(pid, _)| *pid == shell) {
                    return Ok(exit_code(status));
                }
            }
        })()),
        child => Ok(Pid::from_raw(child).expect("a child's id is positive")),
    }
}

/// Kills and reaps every descendant, and returns the exit code of `first`.
fn kill_all(first: Pid) -> i32 {
    let _ = process::kill_process_group(first, Signal::KILL);
    let _ = process::kill_process(first, Signal::KILL);
    let mut code = 1;
    loop {
        let children = std::fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
        for child in children.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)) {
            let _ = process::kill_process(child, Signal::KILL);
        }
        match process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == first => code = exit_code(status),
            Ok(_) => {}
            Err(_) => return code,
        }
    }
}

/// As a shell reports it.
fn exit_code(status: WaitStatus) -> i32 {
    status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1)
}
