//! Which of a data directory's workers are alive. Each holds a lock on a file of its own, which the kernel drops the moment that it dies,
//! and touches the file to renew its leases, which a frozen one fails to do.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tidewell_core::{MachineId, WorkerId};

pub(crate) struct Presence {
    id: WorkerId,
    dir: PathBuf,
    file: File,
    lease: Duration,
    /// Those that had died before this one started.
    pub(crate) swept: Vec<WorkerId>,
}

impl Presence {
    pub(crate) fn announce(dir: &Path, lease: Duration) -> io::Result<Self> {
        fs::create_dir_all(dir)?;
        // Without this, a sweep could remove a newcomer's file before it is locked.
        let turn = File::open(dir)?;
        turn.lock()?;
        let mut swept = Vec::new();
        for entry in fs::read_dir(dir)? {
            let path = entry?.path();
            if File::open(&path).is_ok_and(|file| file.try_lock_shared().is_ok()) {
                swept.extend(path.file_name().and_then(|name| name.to_str()).map(WorkerId::from));
                let _ = fs::remove_file(path);
            }
        }
        let id = WorkerId::from(unique_name());
        let file = File::create(dir.join(id.as_str()))?;
        file.lock()?;
        let presence = Self { id, dir: dir.into(), file, lease, swept };
        presence.renew()?;
        Ok(presence)
    }

    pub(crate) fn id(&self) -> &WorkerId {
        &self.id
    }

    /// The file's time is when the leases run out, so each worker's own `lease` setting counts.
    pub(crate) fn renew(&self) -> io::Result<()> {
        self.file.set_modified(SystemTime::now() + self.lease)
    }

    /// None if it has no file here.
    pub(crate) fn has_died(&self, worker: &WorkerId) -> Option<bool> {
        match File::open(self.dir.join(worker.as_str())) {
            Ok(file) => Some(file.try_lock_shared().is_ok()),
            Err(error) => (error.kind() != io::ErrorKind::NotFound).then_some(false),
        }
    }

    pub(crate) fn has_lapsed(&self, worker: &WorkerId) -> bool {
        self.dir
            .join(worker.as_str())
            .metadata()
            .and_then(|file| file.modified())
            .is_ok_and(|end| end < SystemTime::now())
    }
}

/// The first process in a data directory names it.
pub(crate) fn machine(dir: &Path) -> io::Result<MachineId> {
    let mut file = File::options().read(true).append(true).create(true).open(dir.join("machine"))?;
    file.lock()?;
    let mut name = io::read_to_string(&file)?;
    if name.trim().is_empty() {
        name = unique_name();
        writeln!(file, "{name}")?;
        file.sync_all()?;
    }
    Ok(name.trim().into())
}

fn unique_name() -> String {
    ulid::Ulid::generate().to_string().to_lowercase()
}

impl Drop for Presence {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.dir.join(self.id.as_str()));
    }
}
