//! Preorder iteration over the nodes of a tree and their stored records.

use super::{LeafValue, NodeRecord, Tree};
use crate::bytes::ByteReader;

/// An item of [`Tree::preorder`].
pub struct PreorderNode<'a> {
    /// The node index.
    pub index: usize,
    /// The record and value of the node, if the tree stores them.
    pub stored: Option<(NodeRecord, LeafValue<'a>)>,
}

struct PreorderIterator<'a> {
    tree: &'a Tree,
    next_index: Option<usize>,
    /// The right children of the ancestors whose left subtree is being visited.
    stack: Vec<usize>,
    reader: ByteReader<'a>,
}

impl<'a> Iterator for PreorderIterator<'a> {
    type Item = PreorderNode<'a>;

    // Inlining joins the caller's branch on the kind of node with the one here.
    #[inline(always)]
    fn next(&mut self) -> Option<PreorderNode<'a>> {
        const RECORD_INVARIANT: &str = "`TreeWriter` encodes valid records";
        let tree = self.tree;
        let index = self.next_index?;
        let Some(left) = tree.left_child(index) else {
            self.next_index = self.stack.pop();
            let record = NodeRecord::read(&mut self.reader).expect(RECORD_INVARIANT);
            return Some(PreorderNode { index, stored: Some((record, tree.leaf_value(index))) });
        };
        self.next_index = Some(left);
        self.stack.push(left + 1);
        if !tree.header.stores_internal_nodes {
            return Some(PreorderNode { index, stored: None });
        }
        let record = NodeRecord::read(&mut self.reader).expect(RECORD_INVARIANT);
        let value_index = self.reader.read_varint().expect(RECORD_INVARIANT) as u32;
        Some(PreorderNode { index, stored: Some((record, tree.values.get(value_index))) })
    }
}

impl Tree {
    /// Iterates over all nodes: each parent, then its left subtree, then its right subtree.
    pub fn preorder(&self) -> impl Iterator<Item = PreorderNode<'_>> {
        PreorderIterator {
            tree: self,
            next_index: Some(0),
            stack: Vec::new(),
            reader: ByteReader(&self.records),
        }
    }
}
