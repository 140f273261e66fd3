//! MIT Kerberos's GSS-API library (RFC 2744). It is loaded at first use, so only those who use
//! Kerberos need it installed.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void};
use std::sync::LazyLock;

const FILE: &str = "libgssapi_krb5.so.2";

/// A name, a credential or a context. Null is none.
pub type Handle = *mut c_void;

#[repr(C)]
pub struct Buffer {
    pub length: usize,
    pub bytes: *const u8,
}

#[repr(C)]
pub struct Oid {
    pub length: u32,
    pub bytes: *const u8,
}

#[repr(C)]
pub struct OidSet {
    pub count: usize,
    pub oids: *const Oid,
}

#[repr(C)]
pub struct Setting {
    pub key: *const c_char,
    pub value: *const c_char,
}

#[repr(C)]
pub struct Settings {
    pub count: u32,
    pub settings: *const Setting,
}

/// Each function takes a place for its minor status first, and returns its major status.
macro_rules! functions {
    ($($name:ident($($argument:ident: $kind:ty),*);)*) => {
        pub struct Library {
            $(pub $name: unsafe extern "C" fn(*mut u32, $($argument: $kind),*) -> u32,)*
            _loaded: libloading::Library,
        }

        fn load() -> Result<Library, libloading::Error> {
            // SAFETY: the library is made to be loaded at any time, the signatures are those of
            // its header files, and it stays loaded for as long as the pointers are kept.
            unsafe {
                let loaded = libloading::Library::new(FILE)?;
                Ok(Library { $($name: *loaded.get(stringify!($name))?,)* _loaded: loaded })
            }
        }
    };
}

functions! {
    gss_import_name(text: *const Buffer, kind: *const Oid, name: *mut Handle);
    gss_display_name(name: Handle, text: *mut Buffer, kind: *mut *const Oid);
    gss_release_name(name: *mut Handle);
    gss_acquire_cred_from(
        name: Handle, seconds: u32, mechanisms: *const OidSet, usage: c_int,
        store: *const Settings, credential: *mut Handle, actual: *mut *const OidSet,
        seconds_left: *mut u32
    );
    gss_inquire_cred(
        credential: Handle, name: *mut Handle, seconds_left: *mut u32, usage: *mut c_int,
        mechanisms: *mut *const OidSet
    );
    gss_release_cred(credential: *mut Handle);
    gss_init_sec_context(
        credential: Handle, context: *mut Handle, target: Handle, mechanism: *const Oid,
        flags: u32, seconds: u32, bindings: *const c_void, input: *const Buffer,
        actual: *mut *const Oid, output: *mut Buffer, granted: *mut u32, seconds_left: *mut u32
    );
    gss_delete_sec_context(context: *mut Handle, output: *mut Buffer);
    gss_wrap(
        context: Handle, encrypt: c_int, quality: u32, input: *const Buffer,
        encrypted: *mut c_int, output: *mut Buffer
    );
    gss_unwrap(
        context: Handle, input: *const Buffer, output: *mut Buffer, encrypted: *mut c_int,
        quality: *mut u32
    );
    gss_release_buffer(buffer: *mut Buffer);
    gss_display_status(
        status: u32, kind: c_int, mechanism: *const Oid, position: *mut u32, text: *mut Buffer
    );
}

pub fn library() -> Result<&'static Library, String> {
    static LIBRARY: LazyLock<Result<Library, libloading::Error>> = LazyLock::new(load);
    LIBRARY.as_ref().map_err(|error| {
        format!("cannot load {FILE} ({error}): install libgssapi-krb5-2, or krb5-libs")
    })
}
