//! MIT's GSS-API library (RFC 2744), behind safe types.
//!
//! It is loaded at run time, so that a machine without it can do everything else. Each handle is
//! released once, by its owner's `Drop`, and the library is never unloaded.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;
use std::time::Duration;

use libloading::Library;

const LIBRARY: &str = "libgssapi_krb5.so.2";

const CONTINUE_NEEDED: u32 = 1;
const INITIATE: c_int = 1;
/// Mutual authentication, replay and sequence checks, confidentiality and integrity.
const CONTEXT_FLAGS: u32 = 2 | 4 | 8 | 16 | 32;

/// 1.2.840.113554.1.2.2, and its name type for principals.
const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";

type Handle = *mut c_void;

#[repr(C)]
struct Buffer {
    length: usize,
    value: *const u8,
}

#[repr(C)]
struct Oid {
    length: u32,
    elements: *const u8,
}

/// A list of OIDs.
#[repr(C)]
struct OidSet {
    count: usize,
    elements: *const Oid,
}

#[repr(C)]
struct Store {
    count: u32,
    /// Pairs of a key and its value.
    elements: *const [*const c_char; 2],
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        struct Api {
            $($name: unsafe extern "C" fn(&mut u32, $($argument),*) -> u32,)*
            _library: Library,
        }

        fn load() -> Result<Api, libloading::Error> {
            // SAFETY: the library has no initialiser with preconditions, and each signature is
            // that of its header, where every function first takes a minor status.
            unsafe {
                let library = Library::new(LIBRARY)?;
                Ok(Api { $($name: *library.get(stringify!($name))?,)* _library: library })
            }
        }
    };
}

functions! {
    gss_import_name(&Buffer, &Oid, &mut Handle);
    gss_acquire_cred_from(Handle, u32, &OidSet, c_int, &Store, &mut Handle, *mut Handle, &mut u32);
    gss_init_sec_context(Handle, &mut Handle, Handle, &Oid, u32, u32, Handle, &Buffer, *mut Handle, &mut Buffer, *mut u32, *mut u32);
    gss_wrap(Handle, c_int, u32, &Buffer, &mut c_int, &mut Buffer);
    gss_unwrap(Handle, &Buffer, &mut Buffer, &mut c_int, *mut u32);
    gss_display_status(u32, c_int, *const Oid, &mut u32, &mut Buffer);
    gss_release_buffer(&mut Buffer);
    gss_release_name(&mut Handle);
    gss_release_cred(&mut Handle);
    gss_delete_sec_context(&mut Handle, *mut Buffer);
}

pub(crate) struct Failure {
    /// Kerberos's own error code, or 0.
    pub(crate) code: i32,
    pub(crate) message: String,
}

fn api() -> Result<&'static Api, Failure> {
    static API: LazyLock<Result<Api, libloading::Error>> = LazyLock::new(load);
    API.as_ref().map_err(|_| Failure {
        code: 0,
        message: format!("{LIBRARY} cannot be loaded; install libgssapi-krb5-2 or krb5-libs"),
    })
}

impl Buffer {
    const EMPTY: Self = Self { length: 0, value: null() };

    fn of(bytes: &[u8]) -> Self {
        Self { length: bytes.len(), value: bytes.as_ptr() }
    }
}

impl Oid {
    fn of(bytes: &'static [u8]) -> Self {
        Self { length: bytes.len() as u32, elements: bytes.as_ptr() }
    }
}

impl Api {
    /// Gives the major status, which is `COMPLETE` or `CONTINUE_NEEDED`.
    fn call(&self, function: impl FnOnce(&mut u32) -> u32) -> Result<u32, Failure> {
        let mut minor = 0;
        let major = function(&mut minor);
        if major <= CONTINUE_NEEDED {
            return Ok(major);
        }
        let (status, kind) = if minor == 0 { (major, 1) } else { (minor, 2) };
        let mut text = Buffer::EMPTY;
        // SAFETY: the library fills `text`, or leaves it empty.
        let message = unsafe {
            (self.gss_display_status)(&mut 0, status, kind, null(), &mut 0, &mut text);
            self.take(text)
        };
        Err(Failure { code: minor as i32, message: String::from_utf8_lossy(&message).into() })
    }

    /// # Safety
    /// `buffer` is empty, or the library filled it.
    unsafe fn take(&self, mut buffer: Buffer) -> Vec<u8> {
        if buffer.value.is_null() {
            return Vec::new();
        }
        // SAFETY: the library allocated that many bytes, and they are copied before it frees them.
        unsafe {
            let bytes = std::slice::from_raw_parts(buffer.value, buffer.length).to_vec();
            (self.gss_release_buffer)(&mut 0, &mut buffer);
            bytes
        }
    }
}

struct Name(&'static Api, Handle);

impl Name {
    fn of(principal: &str) -> Result<Self, Failure> {
        let mut name = Self(api()?, null_mut());
        let (text, kind) = (Buffer::of(principal.as_bytes()), Oid::of(PRINCIPAL_NAME));
        let api = name.0;
        // SAFETY: the inputs outlive the call, which copies them.
        api.call(|minor| unsafe { (api.gss_import_name)(minor, &text, &kind, &mut name.1) })?;
        Ok(name)
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        // SAFETY: the handle is ours or null.
        unsafe { (self.0.gss_release_name)(&mut 0, &mut self.1) };
    }
}

pub(crate) struct Credentials {
    api: &'static Api,
    handle: Handle,
    pub(crate) time_left: Duration,
}

impl Credentials {
    /// `store` says where they are kept, if not in the usual places.
    pub(crate) fn acquire(principal: Option<&str>, store: &[[&CStr; 2]]) -> Result<Self, Failure> {
        let (api, name) = (api()?, principal.map(Name::of).transpose()?);
        let name = name.as_ref().map_or(null_mut(), |name| name.1);
        let pairs: Vec<_> = store.iter().map(|pair| pair.map(CStr::as_ptr)).collect();
        let store = Store { count: pairs.len() as u32, elements: pairs.as_ptr() };
        let mechanism = Oid::of(KERBEROS);
        let mechanisms = OidSet { count: 1, elements: &mechanism };
        let (mut handle, mut seconds) = (null_mut(), 0);
        // SAFETY: the inputs outlive the call, and the null output is optional.
        api.call(|minor| unsafe {
            let acquire = api.gss_acquire_cred_from;
            acquire(
                minor,
                name,
                0,
                &mechanisms,
                INITIATE,
                &store,
                &mut handle,
                null_mut(),
                &mut seconds,
            )
        })?;
        Ok(Self { api, handle, time_left: Duration::from_secs(seconds.into()) })
    }
}

impl Drop for Credentials {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { (self.api.gss_release_cred)(&mut 0, &mut self.handle) };
    }
}

pub(crate) struct Context {
    credentials: Credentials,
    service: Name,
    handle: Handle,
}

// SAFETY: the library ties no handle to a thread, and `&mut` keeps two from using one at once.
unsafe impl Send for Context {}

impl Context {
    pub(crate) fn new(credentials: Credentials, service: &str) -> Result<Self, Failure> {
        Ok(Self { credentials, service: Name::of(service)?, handle: null_mut() })
    }

    /// Gives the next token for the server, and whether the context is complete.
    pub(crate) fn step(&mut self, received: &[u8]) -> Result<(Vec<u8>, bool), Failure> {
        let Self { credentials: Credentials { api, handle: credentials, .. }, service, handle } =
            self;
        let (mechanism, input, mut output) =
            (Oid::of(KERBEROS), Buffer::of(received), Buffer::EMPTY);
        // SAFETY: the handles are ours, the inputs outlive the call, and the nulls are optional.
        let status = api.call(|minor| unsafe {
            (api.gss_init_sec_context)(
                minor,
                *credentials,
                handle,
                service.1,
                &mechanism,
                CONTEXT_FLAGS,
                0,
                null_mut(),
                &input,
                null_mut(),
                &mut output,
                null_mut(),
                null_mut(),
            )
        });
        // SAFETY: only the call above could fill it.
        let token = unsafe { api.take(output) };
        Ok((token, status? != CONTINUE_NEEDED))
    }

    /// Gives the token, and whether it is encrypted.
    pub(crate) fn wrap(&mut self, plain: &[u8], encrypt: bool) -> Result<(Vec<u8>, bool), Failure> {
        let (api, handle, input) = (self.credentials.api, self.handle, Buffer::of(plain));
        // SAFETY: the handle is ours, and the input outlives the call.
        self.convert(|minor, output, encrypted| unsafe {
            (api.gss_wrap)(minor, handle, encrypt.into(), 0, &input, encrypted, output)
        })
    }

    /// Gives the contents, and whether they came encrypted.
    pub(crate) fn unwrap(&mut self, token: &[u8]) -> Result<(Vec<u8>, bool), Failure> {
        let (api, handle, input) = (self.credentials.api, self.handle, Buffer::of(token));
        // SAFETY: as in `wrap`, and the null output is optional.
        self.convert(|minor, output, encrypted| unsafe {
            (api.gss_unwrap)(minor, handle, &input, output, encrypted, null_mut())
        })
    }

    fn convert(
        &mut self,
        function: impl FnOnce(&mut u32, &mut Buffer, &mut c_int) -> u32,
    ) -> Result<(Vec<u8>, bool), Failure> {
        let (api, mut output, mut encrypted) = (self.credentials.api, Buffer::EMPTY, 0);
        let status = api.call(|minor| function(minor, &mut output, &mut encrypted));
        // SAFETY: only the library could fill it.
        let bytes = unsafe { api.take(output) };
        status.map(|_| (bytes, encrypted != 0))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the handle is ours or null, and the null output is optional.
        unsafe {
            (self.credentials.api.gss_delete_sec_context)(&mut 0, &mut self.handle, null_mut())
        };
    }
}
