//! The error type of the crate.

/// The cause of a failed call.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// A feature contains an infinite value. The caller maps the index to a name.
    #[error("feature {feature} contains infinity")]
    InfiniteValue {
        /// The feature index.
        feature: usize,
    },
    /// An argument is out of range or inconsistent with another.
    #[error("{0}")]
    Invalid(String),
    /// Serialized model data is malformed.
    #[error("the model data is damaged: {0}")]
    Corrupt(&'static str),
    /// The job was cancelled.
    #[error("interrupted")]
    Interrupted,
    /// An allocation failed.
    #[error("not enough memory for this call")]
    OutOfMemory,
    /// The operating system could not create the worker threads.
    #[error(
        "cannot start {thread_count} threads ({cause}): lower n_jobs, or raise the memory or thread limit"
    )]
    ThreadSpawn {
        /// The size of the thread pool.
        thread_count: usize,
        /// The message of the underlying error.
        cause: String,
    },
}

impl From<std::collections::TryReserveError> for Error {
    fn from(_: std::collections::TryReserveError) -> Error {
        Error::OutOfMemory
    }
}

/// The result of any fallible call in this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let is_valid: bool = $condition;
        if !is_valid {
            return Err($crate::error::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;
