//! How fields are laid out, and macros that derive a message's layout from its definition.

use bytes::{Buf, BufMut, Bytes};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the frame ends inside a field")]
    Truncated,
    #[error("a string is not UTF-8")]
    NotUtf8,
    #[error("unknown message kind {0}")]
    UnknownKind(u16),
    #[error("a frame of {length} bytes is over the limit of {limit}")]
    TooLarge { length: usize, limit: usize },
}

pub(crate) trait Wire: Sized {
    fn put(&self, out: &mut impl BufMut);
    fn take(input: &mut Bytes) -> Result<Self, DecodeError>;
}

impl<const N: usize> Wire for [u8; N] {
    fn put(&self, out: &mut impl BufMut) {
        out.put_slice(self);
    }

    fn take(input: &mut Bytes) -> Result<Self, DecodeError> {
        let mut bytes = [0; N];
        input.try_copy_to_slice(&mut bytes).map_err(|_| DecodeError::Truncated)?;
        Ok(bytes)
    }
}

macro_rules! little_endian {
    ($($integer:ty),*) => {$(
        impl Wire for $integer {
            fn put(&self, out: &mut impl BufMut) {
                self.to_le_bytes().put(out);
            }

            fn take(input: &mut Bytes) -> Result<Self, DecodeError> {
                Wire::take(input).map(Self::from_le_bytes)
            }
        }
    )*};
}
little_endian!(u8, u16, u32, u64);

impl Wire for bool {
    fn put(&self, out: &mut impl BufMut) {
        u8::from(*self).put(out);
    }

    fn take(input: &mut Bytes) -> Result<Self, DecodeError> {
        Ok(u8::take(input)? != 0)
    }
}

impl Wire for Bytes {
    fn put(&self, out: &mut impl BufMut) {
        (self.len() as u32).put(out);
        out.put_slice(self);
    }

    fn take(input: &mut Bytes) -> Result<Self, DecodeError> {
        let length = u32::take(input)? as usize;
        if length > input.len() {
            return Err(DecodeError::Truncated);
        }
        Ok(input.split_to(length))
    }
}

impl Wire for String {
    fn put(&self, out: &mut impl BufMut) {
        (self.len() as u32).put(out);
        out.put_slice(self.as_bytes());
    }

    fn take(input: &mut Bytes) -> Result<Self, DecodeError> {
        String::from_utf8(<Bytes as Wire>::take(input)?.to_vec()).map_err(|_| DecodeError::NotUtf8)
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut impl BufMut) {
        self.is_some().put(out);
        if let Some(value) = self {
            value.put(out);
        }
    }

    fn take(input: &mut Bytes) -> Result<Self, DecodeError> {
        bool::take(input)?.then(|| T::take(input)).transpose()
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut impl BufMut) {
        (self.len() as u32).put(out);
        self.iter().for_each(|item| item.put(out));
    }

    fn take(input: &mut Bytes) -> Result<Self, DecodeError> {
        // Collecting results reserves nothing up front, so a false count costs no memory.
        (0..u32::take(input)?).map(|_| T::take(input)).collect()
    }
}

/// Structs whose fields go on the wire in the order written. `appended` fields came with a later
/// release: they end the frame, and the last ones are left out while they have their default values.
macro_rules! records {
    ($($(#[$meta:meta])* pub struct $name:ident {
        $($(#[$field_meta:meta])* pub $field:ident: $kind:ty,)*
    } $(appended {
        $($(#[$last_meta:meta])* pub $last:ident: $last_kind:ty,)+
    })?)*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $kind,)*
            $($($(#[$last_meta])* pub $last: $last_kind,)+)?
        }

        impl $crate::wire::Wire for $name {
            fn put(&self, out: &mut impl bytes::BufMut) {
                $($crate::wire::Wire::put(&self.$field, out);)*
                $(let is_set = [$(self.$last != <$last_kind>::default()),+];
                let mut fields = 0..is_set.iter().rposition(|&it| it).map_or(0, |last| last + 1);
                $(if fields.next().is_some() {
                    $crate::wire::Wire::put(&self.$last, out);
                })+)?
            }

            fn take(input: &mut bytes::Bytes) -> Result<Self, $crate::DecodeError> {
                Ok(Self {
                    $($field: $crate::wire::Wire::take(input)?,)*
                    $($($last: match input.is_empty() {
                        true => <$last_kind>::default(),
                        false => $crate::wire::Wire::take(input)?,
                    },)+)?
                })
            }
        }
    )*};
}

/// Wrappers that go on the wire as the value inside.
macro_rules! newtypes {
    ($($(#[$meta:meta])* pub struct $name:ident(pub $inner:ty);)*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name(pub $inner);

        impl $crate::wire::Wire for $name {
            fn put(&self, out: &mut impl bytes::BufMut) {
                $crate::wire::Wire::put(&self.0, out);
            }

            fn take(input: &mut bytes::Bytes) -> Result<Self, $crate::DecodeError> {
                $crate::wire::Wire::take(input).map(Self)
            }
        }
    )*};
}

/// A numbered enum. A number from a later release decodes as the stated variant.
macro_rules! numbered {
    ($(#[$meta:meta])* pub enum $name:ident: $integer:ident else $unknown:ident {
        $($(#[$variant_meta:meta])* $variant:ident = $number:literal,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $($(#[$variant_meta])* $variant = $number,)*
        }

        impl $crate::wire::Wire for $name {
            fn put(&self, out: &mut impl bytes::BufMut) {
                $crate::wire::Wire::put(&(*self as $integer), out);
            }

            fn take(input: &mut bytes::Bytes) -> Result<Self, $crate::DecodeError> {
                Ok(match <$integer as $crate::wire::Wire>::take(input)? {
                    $($number => Self::$variant,)*
                    _ => Self::$unknown,
                })
            }
        }
    };
}

pub(crate) use {newtypes, numbered, records};
