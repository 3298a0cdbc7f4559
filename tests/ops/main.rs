//! The ops against PyTorch and against plain loops. The modules mirror src/ops; `harness` says how to add a case.

#[path = "../common/mod.rs"]
mod common;

mod harness;

mod nn {
    mod activation;
    mod attention;
    mod cross_entropy;
    mod layer_norm;
}

mod tensor {
    mod binary;
    mod bincount;
    mod compact;
    mod concat;
    mod copy;
    mod cumsum;
    mod display;
    mod embedding;
    mod fill;
    mod gather;
    mod linear;
    mod matmul;
    mod random;
    mod reduce;
    mod sample;
    mod scatter;
    mod softmax;
    mod sort;
    mod transfer;
    mod unary;
    mod view;
}
