/// Input that cannot be stored. It names the field and never repeats a value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{problem}", field.as_ref().map(|field| format!("`{field}` ")).unwrap_or_default())]
#[non_exhaustive]
pub struct InvalidInput {
    /// The field's name on the wire, such as `authConfig.clientId`, unless the whole body is at fault.
    pub field: Option<String>,
    /// What is wrong, as the rest of a sentence that begins with the field.
    pub problem: String,
}

impl InvalidInput {
    /// A fault in one field.
    pub fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: Some(field.into()), problem: problem.into() }
    }

    /// A fault that lies in no one field, as a whole sentence.
    pub fn general(problem: impl Into<String>) -> Self {
        Self { field: None, problem: problem.into() }
    }
}

/// Bounds on what a record may hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct InputLimits {
    /// The name of a server, project or key. Default: 255.
    pub max_name_chars: usize,
    /// A description. Default: 10,000.
    pub max_description_chars: usize,
    /// The entries of `headers`, and those of `userHeaders`. Default: 100.
    pub max_headers: usize,
}

impl Default for InputLimits {
    fn default() -> Self {
        Self { max_name_chars: 255, max_description_chars: 10_000, max_headers: 100 }
    }
}

impl InputLimits {
    /// For reading back what was accepted under other limits.
    pub const NONE: Self = Self {
        max_name_chars: usize::MAX,
        max_description_chars: usize::MAX,
        max_headers: usize::MAX,
    };

    /// Checks the `name` of a server, project or key.
    pub fn check_name(&self, name: &str) -> Result<(), InvalidInput> {
        if name.trim().is_empty() {
            return Err(InvalidInput::new("name", "must not be blank"));
        }
        check_text("name", name, self.max_name_chars)
    }

    /// Checks a `description`.
    pub fn check_description(&self, description: Option<&str>) -> Result<(), InvalidInput> {
        check_text("description", description.unwrap_or_default(), self.max_description_chars)
    }
}

fn check_text(field: &str, text: &str, max_chars: usize) -> Result<(), InvalidInput> {
    if text.chars().count() > max_chars {
        return Err(InvalidInput::new(
            field,
            format!("is over the limit of {max_chars} characters"),
        ));
    }
    check_no_nul(field, text)
}

/// Neither PostgreSQL's text nor a process's arguments can hold one.
pub(super) fn check_no_nul(field: &str, text: &str) -> Result<(), InvalidInput> {
    if text.contains('\0') {
        return Err(InvalidInput::new(field, "must not hold a NUL character"));
    }
    Ok(())
}
