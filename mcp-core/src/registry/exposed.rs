//! Puts secrets on the wire, for the fields that ask with `serialize_with`.

use indexmap::IndexMap;
use serde::{Serialize, Serializer};

use super::Patch;
use crate::Secret;

pub(crate) fn exposed<S: Serializer>(value: &impl Expose, to: S) -> Result<S::Ok, S::Error> {
    value.plain().serialize(to)
}

pub(crate) trait Expose {
    fn plain(&self) -> impl Serialize;
}

impl Expose for Secret {
    fn plain(&self) -> impl Serialize {
        self.expose()
    }
}

impl Expose for Vec<Secret> {
    fn plain(&self) -> impl Serialize {
        self.iter().map(Secret::expose).collect::<Vec<_>>()
    }
}

impl Expose for IndexMap<String, Secret> {
    fn plain(&self) -> impl Serialize {
        self.iter().map(|(name, value)| (name, value.expose())).collect::<IndexMap<_, _>>()
    }
}

impl<T: Expose> Expose for Option<T> {
    fn plain(&self) -> impl Serialize {
        self.as_ref().map(T::plain)
    }
}

impl<T: Expose> Expose for Patch<T> {
    fn plain(&self) -> impl Serialize {
        self.value().map(T::plain)
    }
}
