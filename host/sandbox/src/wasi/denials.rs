//! There are no files, variables or sockets behind WASI. These overrides make reaching for them a fault with a name,
//! where the guest would otherwise get a bare "not found" and fail in some puzzling way later.

use tidewell_core::FailureCode;
use wasmtime::component::{Linker, Val};

use super::VERSION;
use crate::guest::Guest;

const LISTS: [(&str, &str, &str); 2] = [
    (
        "cli/environment",
        "get-environment",
        "environment variables, which plugins do not get. Pass values as `settings`",
    ),
    ("filesystem/preopens", "get-directories", "files, which plugins do not get. Use the file tools"),
];

const SOCKETS: [(&str, &str); 3] = [
    ("tcp-create-socket", "create-tcp-socket"),
    ("udp-create-socket", "create-udp-socket"),
    ("ip-name-lookup", "resolve-addresses"),
];

pub(super) fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    for (interface, function, wanted) in LISTS {
        linker.instance(&format!("wasi:{interface}@{VERSION}"))?.func_new(function, move |store, _, _, results| {
            if !store.data().empty_environment {
                let what = format!("reached for {wanted}, or declare the `empty-environment` capability to find none");
                return Err(store.data().fault(FailureCode::CapabilityDenied, &what).into());
            }
            results[0] = Val::List(Vec::new());
            Ok(())
        })?;
    }
    for (interface, function) in SOCKETS {
        linker.instance(&format!("wasi:sockets/{interface}@{VERSION}"))?.func_new(function, |store, _, _, _| {
            let what = "reached for sockets, which plugins do not get. A provider reaches its model through wasi:http";
            Err(store.data().fault(FailureCode::CapabilityDenied, what).into())
        })?;
    }
    Ok(())
}
