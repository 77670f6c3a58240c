//! Extracts the contents of fitted models for comparison.

use crate::model::Model;
use crate::parallel::Job;
use crate::tree::Tree;

/// Serializes `model`. Two models are bit-identical if and only if their bytes are equal.
pub fn serialize_model(model: &Model) -> Vec<u8> {
    crate::format::to_bytes(model, &Job::inline()).unwrap()
}

/// Returns the predictions of all nodes, concatenated in node order.
pub fn collect_node_values(tree: &Tree) -> Vec<f64> {
    let prediction_len = tree.header().outputs.prediction_len();
    let mut values = vec![0.0; tree.node_count() * prediction_len];
    tree.for_each_postorder(|node, _, value| {
        value.add_to(&mut values[node * prediction_len..][..prediction_len], 1.0)
    });
    values
}
