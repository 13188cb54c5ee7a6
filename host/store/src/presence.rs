//! Which workers are alive. Each holds a lock on a file of its own, which the kernel drops the moment that it dies,
//! and touches the file to renew its leases, which a frozen one fails to do.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tidewell_core::WorkerId;

pub(crate) struct Presence {
    id: WorkerId,
    dir: PathBuf,
    file: File,
    lease: Duration,
}

impl Presence {
    pub(crate) fn announce(dir: &Path, lease: Duration) -> io::Result<Self> {
        fs::create_dir_all(dir)?;
        // Without this, a sweep could remove a newcomer's file before it is locked.
        let turn = File::open(dir)?;
        turn.lock()?;
        for entry in fs::read_dir(dir)? {
            let path = entry?.path();
            if File::open(&path).is_ok_and(|file| file.try_lock_shared().is_ok()) {
                let _ = fs::remove_file(path);
            }
        }
        let id = WorkerId::from(ulid::Ulid::new().to_string().to_lowercase());
        let file = File::create(dir.join(id.as_str()))?;
        file.lock()?;
        let presence = Self { id, dir: dir.into(), file, lease };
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

    pub(crate) fn is_lost(&self, worker: &WorkerId) -> bool {
        match File::open(self.dir.join(worker.as_str())) {
            Ok(file) => match file.try_lock_shared() {
                Ok(()) => true,
                Err(TryLockError::WouldBlock | TryLockError::Error(_)) => {
                    file.metadata().and_then(|file| file.modified()).is_ok_and(|end| end < SystemTime::now())
                }
            },
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.dir.join(self.id.as_str()));
    }
}
