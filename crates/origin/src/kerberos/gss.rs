//! Safe owners of GSS-API's names, credentials and contexts.
//!
//! In every call here, each pointer is to a live local, to a handle that its owner has not yet
//! released, or is null where the interface lets an argument be left out.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::ptr::{null, null_mut};

use super::library::{Buffer, Handle, Library, Oid, OidSet, Setting, Settings, library};

/// 1.2.840.113554.1.2.2, and two kinds of name under 1.2.840.113554.1.2.
const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";
const SERVICE_AT_HOST: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04";

/// Mutual authentication, replay and sequence checks, confidentiality, integrity. No delegation.
const CONTEXT_FLAGS: u32 = 2 | 4 | 8 | 16 | 32;
const INITIATE: c_int = 1;
const AS_LONG_AS_POSSIBLE: u32 = u32::MAX;
const CONTINUE_NEEDED: u32 = 1;
const CREDENTIALS_EXPIRED: u32 = 11 << 16;
const KDC_UNREACHABLE: u32 = -1_765_328_228_i32 as u32;
const NO_CACHE: u32 = -1_765_328_189_i32 as u32;
const TICKET_EXPIRED: u32 = -1_765_328_352_i32 as u32;

pub struct Refusal {
    pub text: String,
    major: u32,
    minor: u32,
}

impl Refusal {
    /// No KDC answered, or none has since the ticket ran out.
    pub fn kdc_is_away(&self) -> bool {
        self.major == CREDENTIALS_EXPIRED || matches!(self.minor, KDC_UNREACHABLE | TICKET_EXPIRED)
    }

    /// With a keytab, the library's words for this mislead: it found no key to get a ticket with.
    pub fn has_no_cache(&self) -> bool {
        self.minor == NO_CACHE
    }
}

impl From<String> for Refusal {
    fn from(text: String) -> Self {
        Self { text, major: 0, minor: 0 }
    }
}

impl Buffer {
    fn of(bytes: &[u8]) -> Self {
        Self { length: bytes.len(), bytes: bytes.as_ptr() }
    }
}

impl Oid {
    fn of(bytes: &'static [u8]) -> Self {
        Self { length: bytes.len() as u32, bytes: bytes.as_ptr() }
    }
}

/// Makes a call that may fill a buffer. Gives its major status and the buffer's bytes.
fn raw_call(gss: &Library, call: impl FnOnce(&mut Buffer) -> u32) -> (u32, Vec<u8>) {
    let mut output = Buffer { length: 0, bytes: null() };
    let major = call(&mut output);
    if output.bytes.is_null() {
        return (major, Vec::new());
    }
    // SAFETY: the library has put `length` bytes there, which are ours until they are released.
    unsafe {
        let bytes = std::slice::from_raw_parts(output.bytes, output.length).to_vec();
        (gss.gss_release_buffer)(&mut 0, &mut output);
        (major, bytes)
    }
}

/// As [`raw_call`], but only a status in `accepted` or zero is a success. A replayed or missing
/// message is reported by bits that are no error to the library.
fn call(
    accepted: u32,
    call: impl FnOnce(&Library, &mut u32, &mut Buffer) -> u32,
) -> Result<Vec<u8>, Refusal> {
    let (gss, mut minor) = (library()?, 0);
    let (major, output) = raw_call(gss, |output| call(gss, &mut minor, output));
    if major & !accepted == 0 {
        return Ok(output);
    }
    let (status, kind) = if minor == 0 { (major, 1) } else { (minor, 2) };
    // SAFETY: see the module's comment.
    let (_, text) = raw_call(gss, |text| unsafe {
        (gss.gss_display_status)(&mut 0, status, kind, null(), &mut 0, text)
    });
    Err(Refusal { text: String::from_utf8_lossy(&text).into(), major, minor })
}

/// A handle, and how to release it.
struct Owned(Handle, unsafe fn(&Library, &mut Handle) -> u32);

// SAFETY: MIT's handles belong to no thread, and this one has a single owner.
unsafe impl Send for Owned {}

impl Drop for Owned {
    fn drop(&mut self) {
        if let (false, Ok(gss)) = (self.0.is_null(), library()) {
            // SAFETY: the function is the one for this kind of handle, which is used no more.
            unsafe { (self.1)(gss, &mut self.0) };
        }
    }
}

impl Owned {
    fn name() -> Self {
        // SAFETY: see the module's comment.
        Self(null_mut(), |gss, name| unsafe { (gss.gss_release_name)(&mut 0, name) })
    }

    fn import_name(text: &str, kind: &'static [u8]) -> Result<Self, Refusal> {
        let mut name = Self::name();
        // SAFETY: see the module's comment.
        call(0, |gss, minor, _| unsafe {
            (gss.gss_import_name)(minor, &Buffer::of(text.as_bytes()), &Oid::of(kind), &mut name.0)
        })?;
        Ok(name)
    }
}

/// The right to speak as a principal.
pub struct Credential(Owned);

impl Credential {
    /// May wait for a KDC. `store` holds `gss_acquire_cred_from`'s keys and values.
    pub fn acquire(principal: Option<&str>, store: &[(&CStr, &CStr)]) -> Result<Self, Refusal> {
        let name = principal.map(|text| Owned::import_name(text, PRINCIPAL_NAME)).transpose()?;
        let name = name.as_ref().map_or(null_mut(), |name| name.0);
        let setting =
            |(key, value): &(&CStr, &CStr)| Setting { key: key.as_ptr(), value: value.as_ptr() };
        let settings: Vec<_> = store.iter().map(setting).collect();
        let settings = Settings { count: settings.len() as u32, settings: settings.as_ptr() };
        let store = if store.is_empty() { null() } else { &raw const settings };
        let kerberos = Oid::of(KERBEROS);
        let mechanisms = OidSet { count: 1, oids: &kerberos };
        // SAFETY: see the module's comment.
        let mut owned = Owned(null_mut(), |gss, it| unsafe { (gss.gss_release_cred)(&mut 0, it) });
        // SAFETY: see the module's comment. Asking for the time left makes it log in at once.
        call(0, |gss, minor, _| unsafe {
            let (seconds, credential) = (AS_LONG_AS_POSSIBLE, &mut owned.0);
            (gss.gss_acquire_cred_from)(
                minor,
                name,
                seconds,
                &mechanisms,
                INITIATE,
                store,
                credential,
                null_mut(),
                &mut 0,
            )
        })?;
        Ok(Self(owned))
    }

    pub fn principal(&self) -> Result<String, Refusal> {
        let mut name = Owned::name();
        // SAFETY: see the module's comment.
        call(0, |gss, minor, _| unsafe {
            (gss.gss_inquire_cred)(minor, self.0.0, &mut name.0, null_mut(), null_mut(), null_mut())
        })?;
        // SAFETY: see the module's comment.
        let text = call(0, |gss, minor, text| unsafe {
            (gss.gss_display_name)(minor, name.0, text, null_mut())
        })?;
        Ok(String::from_utf8_lossy(&text).into())
    }
}

/// The client's end of one authenticated conversation.
pub struct Context {
    context: Owned,
    target: Owned,
    credential: Credential,
}

impl Context {
    /// May wait for a KDC. Also gives the first token for `service@host`.
    pub fn begin(credential: Credential, target: &str) -> Result<(Self, Vec<u8>), Refusal> {
        // SAFETY: see the module's comment.
        let context = Owned(null_mut(), |gss, context| unsafe {
            (gss.gss_delete_sec_context)(&mut 0, context, null_mut())
        });
        let target = Owned::import_name(target, SERVICE_AT_HOST)?;
        let mut context = Self { context, target, credential };
        let token = context.step(&[], CONTINUE_NEEDED)?;
        Ok((context, token))
    }

    /// Checks the service's proof that it is the one that was asked for.
    pub fn finish(&mut self, proof: &[u8]) -> Result<Vec<u8>, Refusal> {
        self.step(proof, 0)
    }

    fn step(&mut self, token: &[u8], accepted: u32) -> Result<Vec<u8>, Refusal> {
        // SAFETY: see the module's comment.
        call(accepted, |gss, minor, output| unsafe {
            (gss.gss_init_sec_context)(
                minor,
                self.credential.0.0,
                &mut self.context.0,
                self.target.0,
                &Oid::of(KERBEROS),
                CONTEXT_FLAGS,
                AS_LONG_AS_POSSIBLE,
                null(),
                &Buffer::of(token),
                null_mut(),
                output,
                null_mut(),
                null_mut(),
            )
        })
    }

    /// Signs a message, and encrypts it if asked.
    pub fn wrap(&mut self, message: &[u8], encrypt: bool) -> Result<Vec<u8>, Refusal> {
        let (context, input) = (self.context.0, Buffer::of(message));
        // SAFETY: see the module's comment.
        call(0, |gss, minor, output| unsafe {
            (gss.gss_wrap)(minor, context, encrypt.into(), 0, &input, null_mut(), output)
        })
    }

    pub fn unwrap(&mut self, token: &[u8]) -> Result<Vec<u8>, Refusal> {
        let (context, input) = (self.context.0, Buffer::of(token));
        // SAFETY: see the module's comment.
        call(0, |gss, minor, output| unsafe {
            (gss.gss_unwrap)(minor, context, &input, output, null_mut(), null_mut())
        })
    }
}
