//! The definition of the `rustforest._core` extension module.

use pyo3::prelude::*;

#[cfg(not(test))]
#[global_allocator]
static ALLOCATOR: crate::allocator::ReserveAllocator = crate::allocator::ReserveAllocator;

/// The symbol by which threadpoolctl distinguishes this library from others named `_core`.
#[unsafe(no_mangle)]
extern "C" fn rustforest_threadpoolctl_marker() {}

/// The compiled core. Its interface is private; see `_core.pyi`.
#[pymodule]
mod _core {
    #[pymodule_export]
    use crate::python::category_codes::find_valid_coded_features;
    #[pymodule_export]
    use crate::python::ensemble::adaboost::{build_adaboost_model, fit_adaboost};
    #[pymodule_export]
    use crate::python::ensemble::auto::fit_auto_ensemble;
    #[pymodule_export]
    use crate::python::ensemble::bagging::{
        draw_bagging_counts, fit_bagging, remap_model_features,
    };
    #[pymodule_export]
    use crate::python::ensemble::forest::fit_trees;
    #[pymodule_export]
    use crate::python::ensemble::gradient_boosting::{PyGradientBooster, divide_tree_values};
    #[pymodule_export]
    use crate::python::ensemble::hist_boosting::PyBooster;
    #[pymodule_export]
    use crate::python::ensemble::isolation::{
        compute_expected_path_length, compute_isolation_scores, draw_isolation_features,
        draw_isolation_rows, fit_isolation_trees,
    };
    #[pymodule_export]
    use crate::python::exceptions::InfinityError;
    #[pymodule_export]
    use crate::python::explain::{
        compute_oob_errors, compute_permutation_importances, compute_shap_values,
        matches_training_data,
    };
    #[pymodule_export]
    use crate::python::feature_rules::PyFeatureRules;
    #[pymodule_export]
    use crate::python::handles::{PyBootstrapSampler, PyDataset, PyModel};
    #[pymodule_export]
    use crate::python::interventional::compute_interventional_values;
    #[pymodule_export]
    use crate::python::link::{compute_binary_probabilities, compute_softmax, find_top_classes};
    #[pymodule_export]
    use crate::python::merge::remap_codes;
    #[pymodule_export]
    use crate::python::proximity::{compute_proximities, find_proximity_neighbors};
    #[pymodule_export]
    use crate::python::quantile::PyLeafTargets;
    #[pymodule_export]
    use crate::python::simd_level::list_simd_levels;
    #[pymodule_export]
    use crate::python::survival::{PyLeafOutcomes, compute_concordance, encode_training_samples};
    #[pymodule_export]
    use crate::python::tasks::run_tasks;
    #[pymodule_export]
    use crate::python::text::{
        PyParsedTexts, PyTextPattern, factorize_texts, find_texts, hash_texts, sort_distinct_texts,
    };
    #[pymodule_export]
    use crate::python::tree_export::{count_categories, count_sufficient_digits};
    #[pymodule_export]
    use crate::python::tree_import::{build_additive_model, import_trees};

    #[pymodule_export]
    const MAX_ROWS: usize = crate::data::MAX_ROWS;
    #[pymodule_export]
    const MAX_COLUMNS: usize = crate::data::MAX_FEATURES;
    #[pymodule_export]
    const MAX_CLASSES: usize = crate::data::MAX_CLASSES;

    #[pymodule_init]
    fn init(_module: &pyo3::Bound<pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        Ok(crate::allocator::acquire_reserve()?)
    }
}
