use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use utoipa::ToSchema;

/// A SHA-256, in hex.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
pub struct Digest(String);

impl Digest {
    /// The digest of some bytes.
    pub fn of(bytes: &[u8]) -> Self {
        Self(hex::encode(Sha256::digest(bytes)))
    }

    /// The digest in hex.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Tells whether a request is the one that was made before. It catches mistakes; it guards no secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Fingerprint(pub i64);

impl Fingerprint {
    /// The fingerprint of a value's JSON.
    pub fn of(value: &impl Serialize) -> Self {
        let digest = Sha256::digest(to_json(value));
        Self(i64::from_le_bytes(*digest.first_chunk().expect("a SHA-256 has 32 bytes")))
    }
}

/// The JSON of one of Tidewell's own types, none of which can fail to serialize.
pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("maps have string keys")
}
