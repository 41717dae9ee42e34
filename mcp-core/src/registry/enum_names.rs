//! Enums that print, and parse, as they are written on the wire.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize, de::value};

use super::*;

macro_rules! display_by_serde {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

macro_rules! from_str_by_serde {
    ($($name:ty),*) => {$(
        impl FromStr for $name {
            type Err = value::Error;

            fn from_str(text: &str) -> Result<Self, value::Error> {
                Self::deserialize(value::StrDeserializer::new(text))
            }
        }
    )*};
}

display_by_serde!(AuthType, ConnectStage, Means, Sharing, SignInMode, TransportKind);
display_by_serde!(CallOutcome, Door, ErrorCode, Role, ToolChangeKind);
from_str_by_serde!(CallOutcome, Role, Sharing);
