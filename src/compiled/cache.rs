//! Defers a compilation until the calls that it would have served have cost as much as it does.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::error::Result;

/// Holds a compiled form, or `None` once the trees have turned out to be unsupported.
pub(crate) struct CompiledCache<T> {
    compiled: OnceLock<Option<T>>,
    requested_row_count: AtomicUsize,
}

impl<T> Default for CompiledCache<T> {
    fn default() -> Self {
        CompiledCache { compiled: OnceLock::new(), requested_row_count: AtomicUsize::new(0) }
    }
}

impl<T> fmt::Debug for CompiledCache<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("CompiledCache").finish_non_exhaustive()
    }
}

impl<T> CompiledCache<T> {
    /// Returns the compiled form, if it exists already.
    pub fn get(&self) -> Option<&T> {
        self.compiled.get()?.as_ref()
    }

    /// Returns the compiled form for a request of `row_count` rows. Calls `compile` once the
    /// requests add up to `break_even_rows`.
    #[inline]
    pub fn get_or_compile(
        &self,
        row_count: usize,
        break_even_rows: usize,
        compile: impl FnOnce() -> Result<Option<T>>,
    ) -> Result<Option<&T>> {
        if let Some(compiled) = self.compiled.get() {
            return Ok(compiled.as_ref());
        }
        let previous_count = self.requested_row_count.fetch_add(row_count, Relaxed);
        if previous_count.saturating_add(row_count) < break_even_rows {
            return Ok(None);
        }
        // No lock is held during the compilation, so a forked process cannot inherit it.
        let compiled = compile()?;
        Ok(self.compiled.get_or_init(|| compiled).as_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;

    #[test]
    fn compiles_once_at_break_even_and_retries_after_error() {
        let cache = CompiledCache::default();
        assert_eq!(cache.get_or_compile(6, 10, || Ok(Some(1))), Ok(None));
        assert_eq!(
            cache.get_or_compile(6, 10, || Err(Error::Interrupted)),
            Err(Error::Interrupted)
        );
        assert_eq!(cache.get_or_compile(1, 10, || Ok(Some(2))), Ok(Some(&2)));
        assert_eq!(cache.get_or_compile(1, 10, || Ok(Some(3))), Ok(Some(&2)));
    }
}
