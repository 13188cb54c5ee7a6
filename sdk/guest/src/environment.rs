//! The standard library reads `RUST_BACKTRACE` on every panic, and `anyhow` on every error. The host would take that
//! for the plugin reaching for its environment, and hide the real cause.

use std::ffi::{CStr, c_char};

/// Takes the place of libc's `getenv`. Nothing is ever set; only a name of the plugin's own choosing asks the host.
#[unsafe(no_mangle)]
unsafe extern "C" fn getenv(name: *const c_char) -> *mut c_char {
    // SAFETY: `getenv`'s callers pass a string that ends in NUL.
    let name = unsafe { CStr::from_ptr(name) };
    if !name.to_bytes().starts_with(b"RUST_") {
        wasip2::cli::environment::get_environment();
    }
    std::ptr::null_mut()
}
