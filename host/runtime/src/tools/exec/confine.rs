//! Confines the calling process.
//!
//! Landlock enforces what may be read and written, and forbids any later change of mounts. Namespaces do what it
//! cannot: hide a file inside a directory that is allowed, hide other processes and their sockets, and give the
//! command a loopback network of its own, which ordinary tests need.

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use landlock::{
    ABI, Access as _, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, path_beneath_rules,
};
use rustix::fs::CWD;
use rustix::mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags};
use rustix::thread::{self, CapabilitySet, CapabilitySets, UnshareFlags};

use super::plan::{Access, Confinement};

const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/proc/self/fd", "/dev/fd"),
    ("/proc/self/fd/0", "/dev/stdin"),
    ("/proc/self/fd/1", "/dev/stdout"),
    ("/proc/self/fd/2", "/dev/stderr"),
    ("pts/ptmx", "/dev/ptmx"),
];

/// The PID namespace takes effect for children, so a fork must come between this and [`restrict`].
pub(super) fn enter_namespaces(confinement: &Confinement) -> io::Result<()> {
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    let network = if confinement.network { UnshareFlags::empty() } else { UnshareFlags::NEWNET };
    unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWPID | UnshareFlags::NEWIPC | network)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    if confinement.network { Ok(()) } else { bring_up_loopback() }
}

pub(super) fn restrict(confinement: &Confinement) -> io::Result<()> {
    unshare(UnshareFlags::NEWNS)?;
    build_root(confinement)?;
    confinement.guarded_git.iter().try_for_each(|git| guard_git(git))?;

    let abi = ABI::V5;
    let writable =
        confinement.paths.iter().filter(|(_, access)| **access == Access::Write).map(|(path, _)| path.as_path());
    let writable = writable.chain(["/tmp", "/dev"].map(Path::new));
    let enforced = Ruleset::default()
        .handle_access(AccessFs::from_all(abi))
        .and_then(Ruleset::create)
        .and_then(|rules| rules.add_rules(path_beneath_rules(["/"], AccessFs::from_read(abi))))
        .and_then(|rules| rules.add_rules(path_beneath_rules(writable, AccessFs::from_all(abi))))
        .and_then(|rules| rules.restrict_self());
    if enforced.map_err(io::Error::other)?.ruleset == RulesetStatus::NotEnforced {
        return Err(io::Error::other("this kernel has no Landlock"));
    }
    // Landlock has set no_new_privs, so not even root gets these back by running a program.
    let none = CapabilitySet::empty();
    Ok(thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?)
}

/// Replaces the file system with one that holds only what the plan shows.
fn build_root(Confinement { tmp, paths, .. }: &Confinement) -> io::Result<()> {
    mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    // The sources are taken first and attached in the new root, where no link that a command left can lead outside.
    let source = |(path, access): (&std::path::PathBuf, &Access)| match access {
        Access::Hidden if path.symlink_metadata()?.is_dir() => Ok(None),
        Access::Hidden => take(Path::new("/dev/null"), false).map(Some),
        shown => take(path, *shown == Access::Write).map(Some),
    };
    let sources = paths.iter().map(source).collect::<io::Result<Vec<_>>>()?;
    let devices = DEVICES.map(|device| take(Path::new(device), false));
    let session_tmp = take(tmp, true)?;

    // Any directory would do as the place for the new root, since this namespace is private.
    mount_tmpfs(tmp)?;
    std::env::set_current_dir(tmp)?;
    fs::create_dir("proc")?;
    mount::mount("proc", "proc", "proc", MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC, None)?;
    rustix::process::pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;

    attach(session_tmp, Path::new("/tmp"))?;
    for (device, path) in devices.into_iter().zip(DEVICES) {
        attach(device?, Path::new(path))?;
    }
    DEVICE_LINKS.iter().try_for_each(|(target, link)| symlink(target, link))?;
    mount_tmpfs(Path::new("/dev/shm"))?;
    fs::create_dir("/dev/pts")?;
    mount::mount(
        "devpts",
        "/dev/pts",
        "devpts",
        MountFlags::NOSUID | MountFlags::NOEXEC,
        Some(c"newinstance,ptmxmode=0666"),
    )?;

    let mut frames = vec![Path::new("/")];
    for (path, source) in paths.keys().zip(sources) {
        // The directories that lead to a path under /tmp must not look writable: what was put there would be lost.
        if let Some(top) = path.ancestors().skip(1).find(|dir| dir.parent() == Some(Path::new("/tmp")))
            && !frames.contains(&top)
            && !path.ancestors().skip(1).any(|dir| paths.contains_key(dir))
        {
            mount_tmpfs(top)?;
            frames.push(top);
        }
        match source {
            Some(source) => attach(source, path)?,
            None => {
                mount_tmpfs(path)?;
                frames.push(path);
            }
        }
    }
    let read_only = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
    Ok(frames.into_iter().try_for_each(|frame| mount::mount_remount(frame, read_only, ""))?)
}

/// Keeps the hooks and config, whose programs git would later run unconfined, from being changed or moved aside. This is
/// done in the new root, where a link can lead to nothing that is not shown already.
fn guard_git(git: &Path) -> io::Result<()> {
    let mount_in_place = |path: &Path, is_writable| match path.exists() {
        true => path.canonicalize().and_then(|real| attach(take(&real, is_writable)?, &real)),
        false => Ok(()),
    };
    mount_in_place(git, git.is_dir())?;
    let _ = fs::create_dir(git.join("hooks"));
    ["hooks", "config"].iter().try_for_each(|name| mount_in_place(&git.join(name), false))
}

fn mount_tmpfs(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)?;
    Ok(mount::mount("tmpfs", path, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, None)?)
}

/// A detached copy of the mounts at `path`.
fn take(path: &Path, is_writable: bool) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    let tree = mount::open_tree(CWD, path, flags)?;
    let read_only = if is_writable { 0 } else { libc::MOUNT_ATTR_RDONLY };
    let change =
        libc::mount_attr { attr_set: libc::MOUNT_ATTR_NOSUID | read_only, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    // SAFETY: the path ends in NUL, and the size is that of the struct, which outlives the call.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree.as_raw_fd(),
            c"".as_ptr(),
            flags,
            &raw const change,
            size_of_val(&change),
        )
    };
    if result == 0 { Ok(tree) } else { Err(io::Error::last_os_error()) }
}

fn attach(tree: OwnedFd, path: &Path) -> io::Result<()> {
    if path.symlink_metadata().is_err() {
        let is_dir = rustix::fs::FileType::from_raw_mode(rustix::fs::fstat(&tree)?.st_mode).is_dir();
        fs::create_dir_all(path.parent().filter(|_| !is_dir).unwrap_or(path))?;
        if !is_dir {
            fs::File::create(path)?;
        }
    }
    Ok(mount::move_mount(tree, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn unshare(flags: UnshareFlags) -> io::Result<()> {
    // SAFETY: what is unsafe is unsharing the table of file descriptors, which no caller asks for.
    Ok(unsafe { thread::unshare_unsafe(flags) }?)
}

fn bring_up_loopback() -> io::Result<()> {
    let socket = std::os::unix::net::UnixDatagram::unbound()?;
    let mut name = [0; libc::IFNAMSIZ];
    name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    // SAFETY: zeroes are a valid `ifreq`, and SIOCSIFFLAGS only reads the one that it is given.
    let result = unsafe {
        let mut request = libc::ifreq { ifr_name: name, ..std::mem::zeroed() };
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
