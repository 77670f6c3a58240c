//! The targets of a boosting fit.

use crate::data::{Dataset, Targets};
use crate::error::{Error, Result, ensure};
use crate::loss::Loss;
use crate::memory::try_collect;

/// Returns the targets or class indices of `data`, divided by `target_unit`.
pub(super) fn read_boosting_targets(
    data: &Dataset,
    loss: Loss,
    target_unit: f64,
) -> Result<Vec<f64>> {
    let Targets::Regression(targets) = &data.targets.values else {
        return Err(Error::Invalid("boosting needs numeric targets, also for classes".into()));
    };
    let y =
        try_collect(targets[0].iter().map(|target| target * (data.targets.unit / target_unit)))?;
    let output_count = loss.output_count();
    ensure!(
        output_count == 1 || y.iter().all(|&class| (class as usize) < output_count),
        "y has a class index that is not below n_classes={output_count}"
    );
    Ok(y)
}
