use std::{fmt, num::NonZeroU32, str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// How many tool calls may be made in a second, minute, hour or day.
///
/// ```
/// use mcp_core::registry::Rate;
///
/// let rate: Rate = "60/min".parse()?;
/// assert_eq!((rate.calls(), rate.period().as_secs()), (60, 60));
/// # Ok::<(), mcp_core::registry::InvalidRate>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "openapi", schema(value_type = String, example = "60/min"))]
pub struct Rate(CallsPerUnit);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct CallsPerUnit {
    calls: NonZeroU32,
    unit: &'static Unit,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Unit {
    /// The first is the one that is written.
    names: [&'static str; 3],
    seconds: u64,
}

static UNITS: [Unit; 4] = [
    Unit { names: ["s", "sec", "second"], seconds: 1 },
    Unit { names: ["min", "m", "minute"], seconds: 60 },
    Unit { names: ["hour", "h", "hr"], seconds: 3600 },
    Unit { names: ["day", "d", "24h"], seconds: 86_400 },
];
const MAX_CALLS: u32 = 1_000_000_000;
const FORM: &str = "1 or more calls per s, min, hour or day, such as `60/min`";

/// Text that is no [`Rate`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("not a rate, expected {FORM}")]
#[non_exhaustive]
pub struct InvalidRate;

impl Rate {
    /// The calls that one period allows.
    pub fn calls(self) -> u32 {
        self.0.calls.get()
    }

    /// A second, minute, hour or day.
    pub fn period(self) -> Duration {
        Duration::from_secs(self.0.unit.seconds)
    }
}

impl FromStr for Rate {
    type Err = InvalidRate;

    fn from_str(text: &str) -> Result<Self, InvalidRate> {
        let (calls, unit) = text.split_once('/').ok_or(InvalidRate)?;
        let calls = calls.trim().parse().ok().filter(|calls: &NonZeroU32| calls.get() <= MAX_CALLS);
        let unit = UNITS.iter().find(|known| known.names.contains(&unit.trim()));
        calls.zip(unit).map(|(calls, unit)| Self(CallsPerUnit { calls, unit })).ok_or(InvalidRate)
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.0.calls, self.0.unit.names[0])
    }
}

impl Serialize for Rate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let invalid = |_| de::Error::invalid_value(de::Unexpected::Other("text"), &FORM);
        String::deserialize(deserializer)?.parse().map_err(invalid)
    }
}
